#include "tests/fuzz/service.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/persist/notify.h"

static struct options options;
static int listener;
static const char *version_path;

/* No power is cut here, and waiting for the disk would take most of the time. */
int __wrap_fsync(int fd);
int __wrap_fdatasync(int fd);

int __wrap_fsync(int fd UNUSED)
{
	return 0;
}

int __wrap_fdatasync(int fd UNUSED)
{
	return 0;
}

void service_prepare(void)
{
	static char *arguments[] = { "tcopyd",
		                     "--state-dir",
		                     NULL,
		                     "--memory-limit=disk=16M",
		                     "--user-limit=disk=12M",
		                     "--threads=1",
		                     "--log-level=error",
		                     "--memory-limit=cpu=16M",
		                     "--user-limit=cpu=12M",
		                     "--user-limit=connections=4",
		                     "--user-limit=handles=32",
		                     "--user-limit=bundles=16K",
		                     "--user-limit=tokens=4",
		                     "--user-limit=waits=4",
		                     "--user-limit=channels=4" };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct error error;

	arguments[2] = (char *)fuzz_path("state");
	REQUIRE(mkdir(arguments[2], 0700) == 0);
	REQUIRE_OK(options_parse(ARRAY_SIZE(arguments), arguments, &options, &error), &error);
	REQUIRE(environment_set_number("FDSTORE", SERVICE_STORE_SLOTS) == 0);
	signal(SIGPIPE, SIG_IGN);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", fuzz_path("socket"));
	version_path = fuzz_path("socket.version");
	listener = socket(AF_UNIX, SOCK_STREAM, 0);
	REQUIRE(bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0);
	REQUIRE(listen(listener, 1) == 0);
}

void service_init(struct service *service)
{
	*service = (struct service){ .keeper = -1, .n_descriptors = fuzz_count_descriptors() };
}

void service_keep(struct service *service, const char *name, int fd)
{
	struct kept_file *kept = &service->store[service->n_kept];

	REQUIRE(fd >= 0 && service->n_kept < SERVICE_STORE_SLOTS);
	snprintf(kept->name, sizeof(kept->name), "%s", name);
	kept->fd = fd;
	service->n_kept++;
}

static void discard(struct service *service, const char *name)
{
	struct kept_file *kept = service->store;

	while (kept < service->store + service->n_kept && strcmp(kept->name, name) != 0)
		kept++;
	REQUIRE(kept < service->store + service->n_kept);
	close(kept->fd);
	*kept = service->store[--service->n_kept];
}

/* Returns whether there were any messages. */
static bool run_keeper(struct service *service)
{
	char message[128];
	bool any = false;
	int fd;

	for (; notify_receive(service->keeper, message, sizeof(message), &fd) > 0; any = true) {
		const char *name = strrchr(message, '=') + 1;

		if (strstr(message, "FDSTORE=1"))
			service_keep(service, name, fd);
		else if (strstr(message, "FDSTOREREMOVE=1"))
			discard(service, name);
		else if (fd >= 0)
			close(fd);
	}
	return any;
}

int service_start(struct service *service, struct error *error)
{
	struct inheritance inheritance = { .list = calloc(2 + service->n_kept,
		                                          sizeof(struct inherited)) };
	int ends[2];
	int r;

	REQUIRE(inheritance.list && socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
	/* No input may depend on the ones before it. */
	unlink(version_path);
	service->keeper = ends[0];
	inheritance.list[inheritance.count++] = (struct inherited){ dup(listener), "socket" };
	inheritance.list[inheritance.count++] = (struct inherited){ ends[1], INHERITED_NOTIFY };
	for (const struct kept_file *kept = service->store; kept < service->store + service->n_kept;
	     kept++)
		inheritance.list[inheritance.count++] = (struct inherited){ dup(kept->fd),
			                                                    kept->name };

	r = server_new(&options, &inheritance, &service->server, error);
	inheritance_deinit(&inheritance);
	return r;
}

void service_stop(struct service *service)
{
	server_free(service->server);
	service->server = NULL;
	run_keeper(service);
	close(service->keeper);
}

void service_write_file(const char *name, const void *bytes, size_t n_bytes)
{
	char path[256];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", options.state_dir, name);
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	REQUIRE(write(fd, bytes, n_bytes) == (ssize_t)n_bytes);
	close(fd);
}

static void empty_state_folder(void)
{
	DIR *folder = opendir(options.state_dir);

	REQUIRE(folder);
	for (const struct dirent *entry; (entry = readdir(folder));)
		REQUIRE(entry->d_name[0] == '.' || unlinkat(dirfd(folder), entry->d_name, 0) == 0);
	closedir(folder);
}

void service_deinit(struct service *service)
{
	service_stop(service);
	empty_state_folder();
	while (service->n_kept > 0)
		close(service->store[--service->n_kept].fd);
	REQUIRE(fuzz_count_descriptors() == service->n_descriptors);
}

static void mix(uint64_t *digest, const void *bytes, size_t n_bytes)
{
	for (size_t i = 0; i < n_bytes; i++)
		*digest = *digest * 1000003 + ((const uint8_t *)bytes)[i] + 1;
}

static void mix_entry(uint64_t *digest, const struct bundle *bundle, size_t number)
{
	const struct storage *storage = placement_at(&bundle->placement, number);
	const struct segment *segment = storage->range.segment;
	struct manifest_storage described;
	struct manifest_entry entry;
	struct heap_key key;
	struct error error;

	REQUIRE_OK(manifest_get_entry(&bundle->manifest, number, &entry, &error), &error);
	REQUIRE_OK(manifest_get_storage(&bundle->manifest, entry.storage, &described, &error),
	           &error);
	REQUIRE(described.id == storage->id && described.n_bytes == storage->n_bytes &&
	        described.offset == storage->range.offset &&
	        bundle->placement.segments[described.segment] == segment);
	REQUIRE_OK(layout_check_fits(&entry.layout, storage->n_bytes, &error), &error);
	key = segment->heap->key;
	key.size_class = 0;
	mix(digest, &key, sizeof(key));

	/* Only that it can be read: a copy may be on its way there. */
	if (storage->n_bytes > 0) {
		REQUIRE(storage->range.offset + storage->n_bytes <= segment->memory.shared.n_bytes);
		(void)((const volatile char *)range_address(storage->range))[storage->n_bytes - 1];
	}
}

/* Whatever their order. */
static uint64_t digest_names(const struct server *server)
{
	uint64_t sum = 0;

	for (const struct name *name = table_first(&server->daemon.store.names.table); name;
	     name = table_next(&name->link)) {
		const struct bundle *bundle = name->bundle;
		uint64_t digest = name->version->number;

		mix(&digest, name->chars, strlen(name->chars));
		mix(&digest, &name->owner, sizeof(name->owner));
		mix(&digest, &name->version->policy.evict, sizeof(name->version->policy.evict));
		if (bundle)
			mix(&digest, bundle->manifest.bytes, bundle->manifest.n_bytes);
		for (size_t i = 0; bundle && i < bundle_count(bundle); i++)
			mix_entry(&digest, bundle, i);
		sum += name->ephemeral ? 0 : digest;
	}
	return sum;
}

static uint64_t digest_channels(const struct server *server)
{
	uint64_t sum = 0;

	for (const struct channel *channel = table_first(&server->daemon.store.channels.all);
	     channel; channel = table_next(&channel->link)) {
		struct text settings = ring_settings_text(&channel->settings);
		uint64_t digest = channel->ownership.owner;

		mix(&digest, channel->name, strlen(channel->name));
		mix(&digest, settings.chars, strlen(settings.chars));
		for (unsigned place = 0; place < CHANNEL_N_PLACES; place++) {
			const struct member *member = channel_admitted(channel, place);

			if (member)
				sum += digest * (place + 1) + member->who.id;
		}
	}
	return sum;
}

/* A stop would do it, and meanwhile hear of the members whose lines have closed. */
static void finish_mending(struct service *service)
{
	uint64_t before;

	if (!service->server->daemon.tiers.sweep.table)
		return;
	do
		before = digest_channels(service->server);
	while (service_turn(service) || digest_channels(service->server) != before);
}

void service_restart(struct service *service)
{
	uint64_t before, channels_before;
	struct error error;
	bool is_changing;

	finish_mending(service);
	before = digest_names(service->server);
	channels_before = digest_channels(service->server);
	/* A publish or a delete that is at the disk may take effect during the stop. */
	is_changing = table_count(&service->server->daemon.store.turns.table) > 0;
	service_stop(service);
	REQUIRE_OK(service_start(service, &error), &error);
	REQUIRE(digest_names(service->server) == before || is_changing);
	REQUIRE(digest_channels(service->server) == channels_before);
}

static bool is_working(const struct daemon *daemon)
{
	return !worker_is_idle(daemon->devices.list[0].worker) ||
	       !bundles_are_idle(&daemon->store.bundles) || !folder_is_idle(daemon->store.folder) ||
	       chores_are_pending(&daemon->store.chores);
}

bool service_turn(struct service *service)
{
	const struct daemon *daemon = &service->server->daemon;
	bool was_working = is_working(daemon);

	REQUIRE(event_base_loop(service->server->base,
	                        was_working ? EVLOOP_ONCE : EVLOOP_NONBLOCK) == 0);
	return run_keeper(service) || was_working || is_working(daemon);
}
