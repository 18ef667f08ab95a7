/* Modes and limits, and members that do not keep to the rules. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "src/channel/ring.h"
#include "tests/service/channels/support.h"
#include "tests/service/raw.h"
#include "tests/support/random.h"

enum {
	OWNER = 1001,
	MEMBER = 1002,
	STRANGER = 1003
};

static tcopy_status create_with_mode(tcopy_client *client, unsigned mode, tcopy_channel **channel)
{
	tcopy_channel_options options = options_for(2, TCOPY_BLOCK);

	options.mode = mode;
	return tcopy_channel_create(client, "c", &options, channel);
}

ROOT_TEST(a_mode_says_who_reads_and_only_the_owner_writes)
{
	tcopy_client *owner, *member, *stranger;
	tcopy_channel *channel;
	tcopy_reader *reader, *refused;

	rig_admit_all_users();
	owner = rig_connect_as(OWNER, NULL);
	member = rig_connect_as(MEMBER, &(gid_t){ OWNER });
	stranger = rig_connect_as(STRANGER, NULL);
	ck_assert_ok(create_with_mode(owner, 0660, &channel));
	reader = reader_new(member);
	ck_assert_refused(tcopy_subscribe(stranger, "c", NULL, &refused),
	                  TCOPY_ERROR_PERMISSION_DENIED,
	                  "uid 1003 may not read memory with owner 1001, group 1001 and mode 0660");
	send_numbers(channel, 0, 1);
	tcopy_channel_free(channel);

	ck_assert_refused(create_with_mode(member, 0660, &channel), TCOPY_ERROR_PERMISSION_DENIED,
	                  "belongs to uid 1001, not to uid 1002");
	ck_assert_refused(create_with_mode(owner, 0600, &channel), TCOPY_ERROR_CONFLICT,
	                  "mode=0660");
	expect_numbers(reader, 0, 1);
	tcopy_reader_free(reader);
	tcopy_disconnect(owner);
	tcopy_disconnect(member);
	tcopy_disconnect(stranger);
}

HOST_TEST(members_and_slots_count_against_their_users_limits)
{
	tcopy_channel_options large = { sizeof(large), 4, .slot_bytes = 4 * MIB };
	tcopy_channel *channel, *refused;
	tcopy_reader *reader, *third;

	rig_restart(ARGUMENTS("--user-limit", "channels=2", "--user-limit", "cpu=20M"));
	ck_assert_ok(tcopy_channel_create(rig.client, "c", &large, &channel));
	ck_assert_refused(tcopy_channel_create(rig.client, "d", &large, &refused),
	                  TCOPY_ERROR_OUT_OF_MEMORY,
	                  "the largest of `tcopyctl channels` there: 'c' (16.0 MiB)");
	reader = reader_new(rig.client);
	ck_assert_refused(tcopy_subscribe(rig.client, "c", NULL, &third), TCOPY_ERROR_LIMIT,
	                  "(--user-limit channels=)");
	tcopy_reader_free(reader);
	ck_assert_soon(count_listed_readers() == 0);
	end_both(channel, reader_new(rig.client));
}

/* A member without the library. */
struct bare_member {
	int line;
	int parts[3];
	Tcopy__MapChannel place;
};

static void ask_for_part(Tcopy__MapChannel *place, int part)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;

	place->part = (Tcopy__MapChannel__Part)part;
	WIRE_SET_REQUEST(&request, MAP_CHANNEL, map_channel, place);
	raw_send(&request);
}

static struct bare_member join_bare(Tcopy__ChannelSettings *settings)
{
	struct bare_member member = { .place = TCOPY__MAP_CHANNEL__INIT };
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Join join = TCOPY__JOIN__INIT;
	const Tcopy__Reply *reply;

	join.name = wire_from_string("c");
	join.settings = settings;
	WIRE_SET_REQUEST(&request, JOIN, join, &join);
	raw_connect(true);
	raw_send(&request);
	reply = raw_receive();
	ck_assert_int_eq(reply->kind_case, TCOPY__REPLY__KIND_JOINED);
	member.line = raw.received_fd;
	member.place.channel = reply->joined->channel;
	member.place.member = reply->joined->member;
	for (int part = 0; part < 3; part++) {
		ask_for_part(&member.place, part);
		ck_assert_int_eq(raw_receive()->kind_case, TCOPY__REPLY__KIND_EXPORTED);
		member.parts[part] = raw.received_fd;
	}
	return member;
}

static void leave_bare(const struct bare_member *member)
{
	close(member->line);
	for (int part = 0; part < 3; part++)
		close(member->parts[part]);
	raw_close();
}

static void try_to_write_the_ring(tcopy_client *client)
{
	struct bare_member member;

	client = rig_become(STRANGER, NULL);
	member = join_bare(NULL);
	for (int part = 0; part < 2; part++) {
		int fd = member.parts[part];
		char path[32];

		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		ck_assert(mmap(NULL, 4, PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED &&
		          errno == EACCES);
		ck_assert(open(path, O_RDWR) < 0 && errno == EACCES);
	}
	ck_assert(ftruncate(member.parts[2], 0) < 0 && errno == EPERM);
	ck_assert(fcntl(member.parts[2], F_ADD_SEALS, F_SEAL_FUTURE_WRITE) < 0);

	raw_connect(true);
	ask_for_part(&member.place, 0);
	raw_expect_error(ERROR_PERMISSION_DENIED, "another connection");
	leave_bare(&member);
	tcopy_disconnect(client);
}

ROOT_TEST(a_reader_can_write_nothing_but_its_cursor)
{
	tcopy_channel *channel;

	rig_admit_all_users();
	ck_assert_ok(create_with_mode(rig.client, 0666, &channel));
	rig_join(rig_spawn(try_to_write_the_ring));
	tcopy_channel_free(channel);
}

static void scribble(uint8_t *bytes, size_t n_bytes, size_t n_changes, struct random *random)
{
	for (size_t i = 0; i < n_changes; i++)
		bytes[random_between(random, 0, (int64_t)n_bytes - 1)] =
			random_between(random, 0, 1) ? 0 : (uint8_t)random_next(random);
}

TEST_LOOP(a_reader_that_scribbles_on_its_cursor_harms_no_other, rig_has_gpu() ? 0 : 2)
{
	tcopy_channel *channel = channel_new(rig.client, 4, (tcopy_on_full)_i);
	tcopy_reader *reader = reader_new(rig.client);
	struct bare_member vandal = join_bare(NULL);
	struct ring_cursor *cursor = mmap(NULL, sizeof(*cursor), PROT_READ | PROT_WRITE, MAP_SHARED,
	                                  vandal.parts[2], 0);
	struct random random = { 1 };
	int64_t number = 1;
	tcopy_frame *held;

	send_numbers(channel, 0, 1);
	held = take(reader, 0);
	for (int round = 0; round < 2000; round++) {
		scribble((uint8_t *)cursor, offsetof(struct ring_cursor, held[1]), 200, &random);
		send(vandal.line, "noise", 5, MSG_DONTWAIT);
		if (try_send(channel, number, 0) == TCOPY_OK) {
			expect_numbers(reader, number, number + 1);
			number++;
		}
	}
	ck_assert(number > 100 && number_in(held) == 0 && count_listed_readers() == 2);
	munmap(cursor, sizeof(*cursor));
	leave_bare(&vandal);
	tcopy_frame_release(held);
	end_both(channel, reader);
}

/* Whatever the reader is given, all of it must lie in the slots. */
static void read_all_of(const tcopy_frame *frame)
{
	const tcopy_frame_contents *contents = tcopy_frame_describe(frame);

	ck_assert(contents->n_tag_bytes <= TCOPY_MAX_TAG_BYTES);
	for (size_t i = 0; i < contents->n_tensors; i++) {
		const tcopy_frame_tensor *tensor = &contents->tensors[i];
		size_t n_bytes = tcopy_dtype_size(tensor->dtype);

		for (int j = 0; j < tensor->rank; j++)
			n_bytes *= (size_t)tensor->shape[j];
		ck_assert(n_bytes <= SLOT_BYTES && !memchr(tensor->data, 1, n_bytes));
	}
}

HOST_TEST(a_writer_that_scribbles_on_the_ring_crashes_no_reader)
{
	/* A head, and a row for uint8[8] under the key "k". */
	static const uint32_t sound[] = { 32, 0, 0, 0, TCOPY_UINT8 | 1 << 16, 2, 8, 0, 'k', 0 };
	struct ring_settings settings = { 3, SLOT_BYTES, false, false };
	Tcopy__ChannelSettings message = wire_from_channel_settings(&settings,
	                                                            &(struct device_id){ 0 }, 0);
	struct bare_member vandal = join_bare(&message);
	void *mapped = mmap(NULL, ring_bytes(&settings), PROT_READ | PROT_WRITE, MAP_SHARED,
	                    vandal.parts[0], 0);
	tcopy_reader *reader = reader_new(rig.client);
	int counts[TCOPY_ERROR_CANCELLED] = { 0 };
	struct random random = { 2 };
	struct ring ring;

	ring_init(&ring, &settings, (uintptr_t)mapped);
	for (uint64_t sequence = 0; sequence < 5000; sequence++) {
		tcopy_status status;
		tcopy_frame *frame;

		memcpy(ring.descriptions, sound, sizeof(sound));
		scribble(ring.descriptions, sizeof(sound), 2, &random);
		ring.order[sequence & ring.order_mask] =
			(sequence + 1) << RING_SLOT_BITS |
			(sequence % 7 ? 0 : random_between(&random, 0, RING_MAX_SLOTS - 1));
		status = tcopy_reader_receive(reader, 0, &frame);
		counts[status]++;
		if (status == TCOPY_OK) {
			read_all_of(frame);
			tcopy_frame_release(frame);
		}
	}
	ck_assert(counts[TCOPY_OK] > 100 && counts[TCOPY_ERROR_INVALID_ARGUMENT] > 100);
	munmap(mapped, ring_bytes(&settings));
	leave_bare(&vandal);
	tcopy_reader_free(reader);
}
