/*
 * A daemon starts on a catalogue that the steps have written, with segments in slots 1 to 4, a
 * mailbox in 5 and 6, lines in 7 and 8, and a cursor in 9. It refuses, and leaves the store whole,
 * or it has names and channels that survive another restart and can go.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/fuzz/service.h"
#include "tests/fuzz/steps.h"

#define HEADER_BYTES 4096
#define N_SOCKETS 4

/* A step's control byte. With none of these, the step is an item of the record in hand. */
#define NEW_RECORD 0x01
#define DEAD_RECORD 0x02
#define DAMAGE 0x04    /* an offset's two bytes, and bytes to put there in the end */
#define IN_HEADER 0x08 /* else that offset counts from the first record */
#define LATER                                                                              \
	0x10 /* the damage is to what a daemon has rewritten, and counts back from the end \
	      */

static void put(int fd, uint64_t offset, const void *bytes, size_t n_bytes)
{
	REQUIRE(pwrite(fd, bytes, n_bytes, (off_t)offset) == (ssize_t)n_bytes);
}

static void write_records(int fd, const uint8_t *input, size_t n_bytes)
{
	struct catalogue_header header = { .format = CATALOGUE_FORMAT,
		                           .start = HEADER_BYTES,
		                           .end = HEADER_BYTES };
	uint64_t record = 0, is_live = true;
	struct step step;

	while (step_take(&input, &n_bytes, &step)) {
		if (step.control & DAMAGE)
			continue;
		if (step.control & NEW_RECORD || record == 0) {
			record = header.end;
			is_live = !(step.control & DEAD_RECORD);
			header.end += 2 * sizeof(uint64_t);
		}
		put(fd, header.end, &(uint32_t){ (uint32_t)step.n_bytes }, sizeof(uint32_t));
		put(fd, header.end + sizeof(uint32_t), step.bytes, step.n_bytes);
		header.end += sizeof(uint32_t) + step.n_bytes;
		put(fd, record, (uint64_t[]){ header.end - record, is_live }, 2 * sizeof(uint64_t));
	}
	memcpy(header.magic, "tcopycat", sizeof(header.magic));
	put(fd, 0, &header, sizeof(header));
}

static int make_catalogue(const uint8_t *input, size_t n_bytes)
{
	int fd = memfd_create("catalogue", 0);
	struct step step;

	REQUIRE(ftruncate(fd, HEADER_BYTES) == 0);
	write_records(fd, input, n_bytes);
	while (step_take(&input, &n_bytes, &step))
		if ((step.control & (DAMAGE | LATER)) == DAMAGE && step.n_bytes > 2)
			put(fd,
			    step.bytes[0] + (step.control & IN_HEADER
			                             ? 0
			                             : HEADER_BYTES + 256 * step.bytes[1]),
			    step.bytes + 2, step.n_bytes - 2);
	return fd;
}

/* Returns whether there was any. */
static bool damage_later(int fd, const uint8_t *input, size_t n_bytes)
{
	struct catalogue_header header;
	bool any = false;
	struct step step;

	REQUIRE(pread(fd, &header, sizeof(header), 0) == sizeof(header));
	while (step_take(&input, &n_bytes, &step)) {
		if ((step.control & (DAMAGE | LATER)) != (DAMAGE | LATER) || step.n_bytes <= 2)
			continue;
		put(fd, header.end - (step.bytes[0] + 256 * step.bytes[1]) % HEADER_BYTES,
		    step.bytes + 2, step.n_bytes - 2);
		any = true;
	}
	return any;
}

static int make_segment(off_t n_bytes)
{
	int fd = memfd_create("segment", MFD_ALLOW_SEALING);

	REQUIRE(ftruncate(fd, n_bytes) == 0 &&
	        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0);
	return fd;
}

/* No two sockets are each other's far end: as lines, they would have the daemon talk to itself. */
static void keep_channel_parts(struct service *service, int far_ends[N_SOCKETS])
{
	struct error error;

	for (int i = 0; i < N_SOCKETS; i++) {
		int ends[2];

		if (i < 2)
			REQUIRE_OK(mailbox_create(ends, &error), &error);
		else
			REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
		service_keep(service, l64a((long)service->n_kept), ends[i % 2]);
		far_ends[i] = ends[1 - i % 2];
	}
	service_keep(service, l64a((long)service->n_kept),
	             make_segment(sizeof(struct ring_cursor)));
}

static void remove_members(struct channels *channels)
{
	struct channel *channel;

	while ((channel = table_first(&channels->all))) {
		unsigned place = 0;

		while (!channel->members[place])
			place++;
		channels_remove_member(channels, channel->members[place]);
	}
}

static void delete_all(struct service *service)
{
	struct daemon *daemon = &service->server->daemon;
	const struct allocator *allocator = daemon->devices.list[0].allocator;
	struct name *name;

	while (service_turn(service))
		;
	remove_members(&daemon->store.channels);
	while ((name = table_first(&daemon->store.names.table)))
		store_delete_name(&daemon->store, name);
	while (service_turn(service))
		;
	REQUIRE(service->n_kept == 1 && census.n_storages == 0);
	REQUIRE(allocator->bytes_used == 0 && allocator->segments.bytes_reserved == 0);
	REQUIRE(daemon->store.folder->n_bytes == 0);
}

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	service_prepare();
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t n_bytes, size_t max_bytes, unsigned seed)
{
	return steps_mutate(&tcopy__catalogue__item__descriptor, input, n_bytes, max_bytes, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t n_bytes)
{
	static const off_t sizes[] = { 2 * MIB, 2 * MIB, 4 * MIB, 4 * KIB };
	struct service service;
	struct error error;
	int far_ends[N_SOCKETS], r;

	service_init(&service);
	service_keep(&service, INHERITED_CATALOGUE, make_catalogue(input, n_bytes));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		service_keep(&service, l64a((long)i + 1), make_segment(sizes[i]));
	keep_channel_parts(&service, far_ends);

	r = service_start(&service, &error);
	if (r == 0)
		service_restart(&service);
	if (r == 0 && damage_later(service.store[0].fd, input, n_bytes)) {
		service_stop(&service);
		r = service_start(&service, &error);
	}
	if (r < 0) {
		fuzz_check_error(&error);
		REQUIRE(recv(service.keeper, NULL, 0, MSG_DONTWAIT) < 0);
	} else {
		service_restart(&service);
		delete_all(&service);
	}
	for (int i = 0; i < N_SOCKETS; i++)
		close(far_ends[i]);
	service_deinit(&service);
	return 0;
}
