#include "tests/crash/scene.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/crash/power_cut.h"
#include "tests/support/random.h"

#define N_TENSORS 3
#define MAX_TENSOR_BYTES (520 * KIB)
/* Another name gets this far, in memory only. */
#define HIGHEST_VERSION 5

struct scene scene;

static const char *const keys[N_TENSORS] = { "large", "small", "smaller" };
static const int64_t sizes[N_TENSORS] = { MAX_TENSOR_BYTES, 5000, 3000 };
static const int places[N_TENSORS] = { 100, 10, 1 };

/* Valid until the next for that tensor. Its first byte is the seed. */
static const tcopy_array *array_of(int tensor, int seed)
{
	static uint8_t bytes[N_TENSORS][MAX_TENSOR_BYTES];
	static tcopy_array arrays[N_TENSORS];

	random_fill(&(struct random){ (uint64_t)(seed * N_TENSORS + tensor) << 32 }, bytes[tensor],
	            (size_t)sizes[tensor]);
	bytes[tensor][0] = (uint8_t)seed;
	arrays[tensor] = rig_array(bytes[tensor], TCOPY_UINT8, 1, &sizes[tensor]);
	return &arrays[tensor];
}

tcopy_status scene_publish(tcopy_client *client, int seeds, bool persistent)
{
	tcopy_publish_options options = { .size = sizeof(options), .persistent = persistent };
	tcopy_operand inputs[N_TENSORS];
	tcopy_tensor tensors[N_TENSORS];
	tcopy_entry entries[N_TENSORS];
	tcopy_status status;

	for (int i = 0; i < N_TENSORS; i++)
		inputs[i] = (tcopy_operand){ .array = array_of(i, seeds / places[i] % 10) };
	status = tcopy_put(client, inputs, N_TENSORS, NULL, tensors);
	for (int i = 0; status == TCOPY_OK && i < N_TENSORS; i++)
		entries[i] = (tcopy_entry){ keys[i], tensors[i] };
	return status ?: tcopy_publish(client, "a", entries, N_TENSORS, &options, NULL);
}

int scene_read(void)
{
	static uint8_t found[MAX_TENSOR_BYTES];
	tcopy_bundle *bundle;
	tcopy_status status = tcopy_open(rig.client, "a", NULL, &bundle);
	int seeds = 0;

	if (status == TCOPY_ERROR_NOT_FOUND)
		return ABSENT;
	check(status == TCOPY_OK);
	for (int i = 0; i < N_TENSORS; i++) {
		tcopy_tensor tensor;

		check(tcopy_bundle_find(bundle, keys[i], &tensor) == TCOPY_OK);
		rig_read(rig.client, tensor, found);
		check(memcmp(found, array_of(i, found[0])->data, (size_t)sizes[i]) == 0);
		seeds += found[0] * places[i];
	}
	tcopy_bundle_close(bundle);
	return seeds;
}

static void have_nothing(void)
{
}

static void publish_first(bool persistent)
{
	ck_assert_ok(scene_publish(rig.client, 111, persistent));
	ck_assert_ok(tcopy_delete_all(rig.client));
}

static void have_only_memory(void)
{
	publish_first(false);
}

static void have_both(void)
{
	publish_first(true);
}

static void have_only_files(void)
{
	have_both();
	ck_assert_ok(evict_to("a", NULL));
}

static void have_written_in_place(void)
{
	tcopy_bundle *bundle;
	tcopy_tensor tensor;

	have_both();
	bundle = open_name(rig.client, "a", true);
	ck_assert_ok(tcopy_bundle_find(bundle, keys[0], &tensor));
	rig_write(rig.client, tensor, array_of(0, 2)->data);
	tcopy_bundle_close(bundle);
	ck_assert_soon(name_number("a", "readers") == 0);
}

static tcopy_status publish_persistent(tcopy_client *client)
{
	return scene_publish(client, 222, true);
}

static tcopy_status publish_passing(tcopy_client *client)
{
	return scene_publish(client, 222, false);
}

static tcopy_status update(tcopy_client *client)
{
	return tcopy_update(client, "a", &(tcopy_change){ keys[1], { .array = array_of(1, 2) } }, 1,
	                    NULL, NULL);
}

static tcopy_status evict(tcopy_client *client)
{
	return tcopy_evict(client, "a", NULL);
}

static tcopy_status unpublish(tcopy_client *client)
{
	return tcopy_unpublish(client, "a");
}

static tcopy_status fetch(tcopy_client *client)
{
	return try_open(client, "a");
}

const struct change changes[N_CHANGES] = {
	{ "a first persistent publish",
	  have_nothing,
	  publish_persistent,
	  { ABSENT, ABSENT },
	  { 222, 222 } },
	{ "a persistent publish over a name in memory",
	  have_only_memory,
	  publish_persistent,
	  { 111, ABSENT },
	  { 222, 222 } },
	{ "a persistent publish over another",
	  have_both,
	  publish_persistent,
	  { 111, 111 },
	  { 222, 222 } },
	{ "a persistent publish over an evicted one",
	  have_only_files,
	  publish_persistent,
	  { 111, 111 },
	  { 222, 222 } },
	{ "an update", have_both, update, { 111, 111 }, { 121, 121 } },
	{ "a write-back", have_written_in_place, evict, { 211, 111 }, { 211, 211 } },
	{ "a plain publish over a persistent name",
	  have_both,
	  publish_passing,
	  { 111, 111 },
	  { 222, ABSENT } },
	{ "a plain publish over an evicted one",
	  have_only_files,
	  publish_passing,
	  { 111, 111 },
	  { 222, ABSENT } },
	{ "a delete", have_both, unpublish, { 111, 111 }, { ABSENT, ABSENT } },
	{ "a delete of an evicted name",
	  have_only_files,
	  unpublish,
	  { 111, 111 },
	  { ABSENT, ABSENT } },
	{ "a spill", have_only_memory, evict, { 111, ABSENT }, { 111, ABSENT } },
	{ "a fetch", have_only_files, fetch, { 111, 111 }, { 111, 111 } },
};

static void remove_folder(const char *path)
{
	DIR *folder = opendir(path);

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));)
		unlinkat(dirfd(folder), entry->d_name, 0);
	closedir(folder);
	ck_assert_int_eq(rmdir(path), 0);
}

static void load_shim(void)
{
	char program[2048] = "", shim[2100];

	ck_assert_int_gt(readlink("/proc/self/exe", program, sizeof(program) - 1), 0);
	*strrchr(program, '/') = '\0';
	snprintf(shim, sizeof(shim), "%s/.libs/shim.so", program);
	setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
	setenv("LD_PRELOAD", shim, 1);
	scene.disk = disk_map();
	ck_assert_ptr_nonnull(scene.disk);
	rig_capture_log();
	setlinebuf(stdout);
}

static void clear_machine(void)
{
	if (rig.daemon)
		kill_all_and_forget();
	remove_folder(DISK_FOLDER);
	ck_assert(truncate("log", 0) == 0 || errno == ENOENT);
}

static void begin(const char *const *arguments, bool is_recording)
{
	if (!scene.disk)
		load_shim();
	clear_machine();
	scene_clear_trap();
	scene.disk->journal.n_events = scene.disk->journal.n_data_bytes = 0;
	scene.disk->is_recording = is_recording;
	scene.disk->is_changing_entry = false;
	rig_restart(arguments ?: ARGUMENTS("--supervise", STATE));
	scene.daemon = (pid_t)rig_status("pid");
}

void scene_begin(const char *const *arguments)
{
	begin(arguments, false);
}

void scene_prepare(const struct change *change)
{
	snprintf(scene.title, sizeof(scene.title), "%s", change->title);
	begin(NULL, true);
	for (int i = 0; i < HIGHEST_VERSION; i++)
		ck_assert_ok(tcopy_publish(rig.client, "other", NULL, 0, NULL, NULL));
	change->prepare();
	scene_await_tidiness();
}

void scene_set_trap(unsigned calls, int number, int failure, bool lasts)
{
	struct disk *disk = scene.disk;

	disk->n_calls = 0;
	disk->has_sprung = false;
	disk->trap = number;
	disk->failure = failure;
	disk->trap_lasts = lasts;
	disk->trapped_calls = calls;
}

void scene_clear_trap(void)
{
	scene.disk->trapped_calls = 0;
}

void scene_note_trap(void)
{
	static const char *const verbs[N_CALLS] = {
		"open",      "read",   "mkdir",  "sync of the parent",
		"creation",  "rename", "unlink", "sync of the folder",
		"fallocate", "write",  "flush",  "sync"
	};
	const struct disk *disk = scene.disk;
	size_t length = strlen(scene.title);

	if (disk->has_sprung)
		snprintf(scene.title + length, sizeof(scene.title) - length,
		         ", with errno %d %s call %d (%s %s)", disk->failure,
		         disk->trap_lasts ? "from" : "at", disk->trap,
		         verbs[disk->first_caught.call],
		         strrchr(disk->first_caught.name, '.') ?: "");
}

/* A restarted daemon may be mending a name's file, which is in place before it is synced. */
bool scene_is_at_rest(void)
{
	const struct journal *journal = &scene.disk->journal;

	return state_is_tidy() && !scene.disk->is_changing_entry &&
	       (!scene.disk->is_recording || rig_status("pid") == scene.daemon ||
	        journal->events[journal->n_events - 1].call != CALL_RENAME);
}

void scene_await_tidiness(void)
{
	for (int64_t start_ms = now_ms(); !scene_is_at_rest(); usleep(500))
		check(now_ms() - start_ms < 20000);
}

void scene_cut_power(void)
{
	struct journal *journal = &scene.disk->journal;

	kill_all_and_forget();
	scene_clear_trap();
	scene.disk->is_recording = false;
	power_cut_restore((struct power_cut){ journal, journal->n_events, 0 }, "replayed");
	shell_ok("diff -r replayed " DISK_FOLDER " >&2");
	remove_folder("replayed");
}

static bool is_new(uint64_t digest)
{
	static uint64_t tried[4096];
	static size_t n_tried;

	for (size_t i = 0; i < n_tried; i++)
		if (tried[i] == digest)
			return false;
	ck_assert_uint_lt(n_tried, ARRAY_SIZE(tried));
	tried[n_tried++] = digest;
	return true;
}

static void try_reboot(struct power_cut cut, int seeds, int other_seeds)
{
	size_t length = strlen(scene.title);
	uint64_t version;
	int found;

	snprintf(scene.title + length, sizeof(scene.title) - length,
	         ", and a power cut after event %zu, in way %u", cut.n_events, cut.way);
	clear_machine();
	power_cut_restore(cut, DISK_FOLDER);
	rig_restart(ARGUMENTS(STATE));
	found = scene_read();
	check(found == seeds || found == other_seeds);
	check(rig_status("names") == (found != ABSENT));
	scene_await_tidiness();
	ck_assert_ok(tcopy_publish(rig.client, "other", NULL, 0, NULL, &version));
	check(version > HIGHEST_VERSION);
	check(!*rig_log());
	scene.title[length] = '\0';
	scene.n_reboots++;
}

void scene_try_reboots(size_t n_events, int seeds, int other_seeds)
{
	struct power_cut cut = { &scene.disk->journal, n_events, 0 };

	for (unsigned n_ways = power_cut_count_ways(cut); cut.way < n_ways; cut.way++)
		if (is_new(power_cut_digest(cut) ^ (uint64_t)(seeds * 1000 + other_seeds) << 40))
			try_reboot(cut, seeds, other_seeds);
	if (!rig.daemon)
		rig_restart(NULL);
}

static void *run_errand(void *argument)
{
	struct errand *errand = argument;

	errand->status = errand->call(errand->client);
	snprintf(errand->message, sizeof(errand->message), "%s", tcopy_last_error());
	errand->is_done = true;
	return NULL;
}

void errand_start(struct errand *errand, tcopy_status (*call)(tcopy_client *client))
{
	/* What the test has deleted is gone by this reply. */
	rig_status("pid");
	*errand = (struct errand){ .call = call, .client = rig_connect() };
	ck_assert_int_eq(pthread_create(&errand->thread, NULL, run_errand, errand), 0);
}

tcopy_status errand_join(struct errand *errand)
{
	for (int64_t start_ms = now_ms(); !errand->is_done; usleep(200))
		check(now_ms() - start_ms < 20000);
	pthread_join(errand->thread, NULL);
	tcopy_disconnect(errand->client);
	return errand->status;
}
