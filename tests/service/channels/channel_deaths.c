/* Readers, writers and daemons that die, and fork. */
#include <signal.h>
#include <stdlib.h>

#include "tests/service/channels/support.h"

static tcopy_on_full policy;

static void hold_all_slots(tcopy_client *client)
{
	tcopy_reader *reader = reader_new(client);
	tcopy_frame *frame;

	rig_checkpoint();
	for (int i = 0; i < 2; i++)
		ck_assert_ok(tcopy_reader_receive(reader, PATIENCE_MS, &frame));
	/* A child that outlives it keeps none of that. */
	if (fork() == 0) {
		rig_await_checkpoint();
		_exit(EXIT_SUCCESS);
	}
	rig_resume();
	pause();
}

static void block_and_kill(tcopy_channel *channel, pid_t holder, int64_t first)
{
	send_numbers(channel, first, first + 2);
	rig_resume();
	rig_await_checkpoint();
	ck_assert_refused(try_send(channel, 0, 10), TCOPY_ERROR_TIMEOUT, "holds 2");
	rig_kill(holder);
	send_numbers(channel, first + 2, first + 10);
	rig_resume();
}

BOTH_POLICIES_TEST(a_killed_readers_slots_come_back)
{
	pid_t holder = rig_spawn(hold_all_slots);
	tcopy_channel *channel = channel_new(rig.client, 2, (tcopy_on_full)_i);

	rig_await_checkpoint();
	block_and_kill(channel, holder, 0);
	ck_assert_soon(count_listed_readers() == 0);
	end_both(channel, NULL);
}

CHANNEL_TEST(with_no_daemon_at_all_frames_flow_and_a_death_is_noticed)
{
	pid_t holder = rig_spawn(hold_all_slots);
	tcopy_channel *channel = channel_new(rig.client, 2, TCOPY_BLOCK);

	rig_await_checkpoint();
	rig_kill_daemon();
	block_and_kill(channel, holder, 0);
	end_both(channel, NULL);
	rig_restart(NULL);
}

static void die_in_a_frame(tcopy_client *client)
{
	tcopy_channel *channel = channel_new(client, 3, policy);

	ck_assert_ok(tcopy_channel_await_readers(channel, 1, PATIENCE_MS, NULL));
	send_numbers(channel, 0, 2);
	write_number(channel, 99);
	rig_checkpoint();
}

BOTH_POLICIES_TEST(another_writer_carries_on_and_what_was_not_committed_is_never_seen)
{
	tcopy_channel *channel;
	tcopy_reader *reader;
	tcopy_frame *held, *frame;
	pid_t writer;

	policy = (tcopy_on_full)_i;
	writer = rig_spawn(die_in_a_frame);
	reader = reader_new(rig.client);
	rig_await_checkpoint();
	held = take(reader, 0);
	rig_kill(writer);
	ck_assert_soon(!tcopy_reader_has_writer(reader));
	expect_numbers(reader, 1, 2);
	ck_assert_refused(tcopy_reader_receive(reader, 10, &frame), TCOPY_ERROR_TIMEOUT,
	                  "its writer has died");

	channel = channel_new(rig.client, 3, policy);
	ck_assert(tcopy_reader_has_writer(reader));
	for (int64_t number = 2; number < 10; number++) {
		send_numbers(channel, number, number + 1);
		expect_numbers(reader, number, number + 1);
	}
	ck_assert_int_eq(number_in(held), 0);
	tcopy_frame_release(held);
	end_both(channel, reader);
}

static void write_and_read_alone(tcopy_client *client)
{
	send_numbers(channel_new(client, 2, TCOPY_BLOCK), 0, 5);
	reader_new(client);
	rig_checkpoint();
}

HOST_TEST(a_channel_goes_with_its_last_user_and_leaves_nothing)
{
	int n_descriptors, n_kept;
	tcopy_channel *channel;
	tcopy_reader *reader;
	pid_t daemon, child;

	rig_restart(ARGUMENTS("--supervise"));
	daemon = (pid_t)rig_status("pid");
	n_descriptors = rig_count_descriptors(daemon);
	n_kept = rig_count_descriptors(rig.daemon);
	child = rig_spawn(write_and_read_alone);
	rig_await_checkpoint();
	ck_assert_int_ge(rig_bytes_used(), 2 * SLOT_BYTES);
	rig_kill(child);

	channel = channel_new(rig.client, 7, TCOPY_BLOCK);
	reader = reader_new(rig.client);
	send_numbers(channel, 0, 1);
	expect_numbers(reader, 0, 1);
	end_both(channel, reader);
	ck_assert_soon(!channel_row() && rig_bytes_reserved() == 0);
	ck_assert_soon(rig_count_descriptors(daemon) <= n_descriptors &&
	               rig_count_descriptors(rig.daemon) <= n_kept + 1);
	ck_assert_int_eq(rig_count_mappings(getpid(), "memfd:tcopy"), 0);
}

static void hold_all_slots_later(tcopy_client *client)
{
	rig_await_checkpoint();
	hold_all_slots(client);
}

CHANNEL_TEST(after_a_restart_members_come_and_die_as_before)
{
	tcopy_channel *channel;
	tcopy_reader *reader;
	int64_t n_bytes;
	pid_t holder;

	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	holder = rig_spawn(hold_all_slots_later);
	channel = channel_new(rig.client, 2, TCOPY_DROP_OLDEST);
	reader = reader_new(rig.client);
	n_bytes = rig_bytes_used();
	for (int64_t number = 0; number < 4; number += 2) {
		send_numbers(channel, number, number + 1);
		rig_crash();
		send_numbers(channel, number + 1, number + 2);
		expect_numbers(reader, number, number + 2);
	}
	ck_assert(count_listed_readers() == 1 && rig_bytes_used() == n_bytes);

	rig_resume();
	rig_await_checkpoint();
	block_and_kill(channel, holder, 4);
	ck_assert_soon(count_listed_readers() == 1);

	tcopy_channel_free(channel);
	rig_crash();
	channel = channel_new(rig.client, 2, TCOPY_DROP_OLDEST);
	send_numbers(channel, 14, 16);
	expect_numbers(reader, 14, 16);
	end_both(channel, reader);
}

HOST_TEST(those_who_go_while_no_daemon_runs_are_gone_for_the_next)
{
	tcopy_channel *channel, *successor;
	tcopy_reader *reader, *late;

	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	channel = channel_new(rig.client, 2, TCOPY_BLOCK);
	reader = reader_new(rig.client);
	ck_assert_ok(tcopy_channel_close(channel));
	successor = channel_new(rig.client, 3, TCOPY_BLOCK);
	rig_crash();

	/* The closed one has its name still, in its record. */
	late = reader_new(rig.client);
	send_numbers(successor, 0, 3);
	expect_numbers(late, 0, 3);
	kill(rig.daemon, SIGSTOP);
	kill((pid_t)rig_status("pid"), SIGKILL);
	end_both(channel, reader);
	end_both(successor, late);
	kill(rig.daemon, SIGCONT);
	ck_assert_soon(tcopy_delete_all(rig.client) == TCOPY_OK);
	ck_assert_soon(!channel_row() && rig_bytes_reserved() == 0);
}

HOST_TEST(a_reader_that_no_writer_can_ever_reach_is_told)
{
	tcopy_channel *channel = channel_new(rig.client, 2, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client);
	tcopy_frame *frame;

	rig_kill_daemon();
	send_numbers(channel, 0, 1);
	tcopy_channel_free(channel);
	ck_assert(!tcopy_reader_has_writer(reader));
	expect_numbers(reader, 0, 1);
	ck_assert_refused(tcopy_reader_receive(reader, TCOPY_FOREVER, &frame),
	                  TCOPY_ERROR_DISCONNECTED, "lost both its writer and its daemon");
	ck_assert(!tcopy_reader_has_ended(reader));
	tcopy_reader_free(reader);
	rig_restart(NULL);
}

static struct {
	tcopy_channel *channel;
	tcopy_reader *reader;
	tcopy_frame *open, *held;
} parents;

static void try_the_parents_places(tcopy_client *client)
{
	tcopy_mapping *mapping;
	tcopy_frame *frame;
	int fd;

	ck_assert_refused(try_send(parents.channel, 7, 0), TCOPY_ERROR_UNSUPPORTED,
	                  "is the parent's");
	ck_assert_refused(tcopy_reader_receive(parents.reader, 0, &frame), TCOPY_ERROR_UNSUPPORTED,
	                  "subscribe again");
	ck_assert_refused(tcopy_reader_fd(parents.reader, &fd), TCOPY_ERROR_UNSUPPORTED, "fork");
	ck_assert_refused(tcopy_frame_map(parents.held, false, &mapping), TCOPY_ERROR_UNSUPPORTED,
	                  "fork");
	ck_assert_refused(tcopy_frame_commit(parents.open, NULL), TCOPY_ERROR_UNSUPPORTED, "fork");
	tcopy_frame_release(parents.held);
	ck_assert_ok(tcopy_channel_close(parents.channel));
	end_both(parents.channel, parents.reader);
	if (!rig.on_gpu)
		tcopy_reader_free(reader_new(client));
}

CHANNEL_TEST(a_forked_child_cannot_use_or_end_its_parents_places)
{
	parents.channel = channel_new(rig.client, 3, TCOPY_BLOCK);
	parents.reader = reader_new(rig.client);
	send_numbers(parents.channel, 0, 2);
	parents.held = take(parents.reader, 0);
	parents.open = write_number(parents.channel, 2);
	rig_join(rig_fork(try_the_parents_places));

	ck_assert_ok(tcopy_frame_commit(parents.open, NULL));
	ck_assert_refused(try_send(parents.channel, 3, 20), TCOPY_ERROR_TIMEOUT, "holds 1");
	tcopy_frame_release(parents.held);
	send_numbers(parents.channel, 3, 4);
	expect_numbers(parents.reader, 1, 4);
	end_both(parents.channel, parents.reader);
}
