/* Commits and releases that follow the caller's CUDA streams. */
#include <stdlib.h>

#include "tests/service/channels/support.h"

#define STREAM_TEST(name, n_loops) \
	TEST_LOOP(name, rig_has_cuda() && !rig_shares_by_ipc() ? (n_loops) : 0)
#define SEVENS INT64_C(0x0707070707070707)

static const tcopy_frame_tensor one_number = { .dtype = TCOPY_INT64 };

static void *data_of(const tcopy_frame *frame)
{
	return tcopy_frame_describe(frame)->tensors[0].data;
}

static void expect_sevens(tcopy_reader *reader)
{
	tcopy_frame *frame;

	ck_assert_ok(tcopy_reader_receive(reader, PATIENCE_MS, &frame));
	ck_assert_int_eq(number_in(frame), SEVENS);
	tcopy_frame_release(frame);
}

static void expect_none_for_a_while(tcopy_reader *reader)
{
	tcopy_frame *frame;

	ck_assert_int_eq(tcopy_reader_receive(reader, 50, &frame), TCOPY_ERROR_TIMEOUT);
}

/* By the options, by a call, and by default. The calls return while the stream is held. */
STREAM_TEST(a_commit_follows_the_stream_and_keeps_its_turn, 3)
{
	tcopy_channel *channel = channel_new(rig.client, 2, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client);
	void *stream = _i < 2 ? rig_stream_new() : NULL;
	tcopy_frame_options options = { sizeof(options), .stream = _i == 0 ? stream : NULL };
	tcopy_frame *frame;

	ck_assert_ok(tcopy_channel_write(channel, &one_number, 1, &options, 0, &frame));
	if (_i == 1)
		ck_assert_ok(tcopy_frame_follow(frame, NULL, stream));
	ck_assert_int_eq(rig_cuda("cuCtxSynchronize", 0, 0, 0), 0);
	rig_stream_hold(stream);
	rig_stream_fill(stream, data_of(frame), 7, sizeof(int64_t));
	ck_assert_ok(tcopy_frame_commit(frame, NULL));
	ck_assert_ok(tcopy_channel_send(channel, NULL, 0, NULL, 0, NULL));
	expect_none_for_a_while(reader);

	rig_stream_release(stream);
	ck_assert_ok(tcopy_channel_close(channel));
	expect_sevens(reader);
	ck_assert_ok(tcopy_reader_receive(reader, 0, &frame));
	tcopy_frame_release(frame);
	end_both(channel, reader);
	if (stream)
		rig_stream_free(stream);
}

/* By the frame's release, by its last mapping's, and by default. */
STREAM_TEST(a_release_follows_the_stream, 3)
{
	int (*copy)(void *, const void *, size_t, void *) = rig_cuda_symbol("cuMemcpyDtoDAsync_v2");
	tcopy_channel *channel = channel_new(rig.client, 1, TCOPY_DROP_OLDEST);
	void *result = rig_gpu_memory_new(&(int64_t){ 0 }, sizeof(int64_t));
	tcopy_reader *reader = reader_new(rig.client);
	void *stream = _i < 2 ? rig_stream_new() : NULL;
	tcopy_mapping *mapping = NULL;
	tcopy_frame *frame;
	int64_t found;

	send_numbers(channel, 0, 6);
	frame = take(reader, 5);
	if (stream)
		ck_assert_ok(tcopy_frame_follow(frame, rig.device, stream));
	if (_i == 1)
		ck_assert_ok(tcopy_frame_map(frame, false, &mapping));
	rig_stream_hold(stream);
	ck_assert_int_eq(copy(result, data_of(frame), sizeof(found), stream), 0);
	tcopy_frame_release(frame);
	tcopy_unmap(mapping);
	ck_assert_refused(try_send(channel, 6, 50), TCOPY_ERROR_TIMEOUT, "holds 1");

	rig_stream_release(stream);
	send_numbers(channel, 6, 7);
	rig_peek(result, &found, sizeof(found));
	ck_assert_int_eq(found, 5);
	end_both(channel, reader);
	rig_gpu_memory_free(result);
	if (stream)
		rig_stream_free(stream);
}

STREAM_TEST(a_discarded_frames_slot_waits_for_the_stream_too, 1)
{
	tcopy_channel *channel = channel_new(rig.client, 1, TCOPY_BLOCK);
	tcopy_frame_options options = { sizeof(options), .stream = rig_stream_new() };
	tcopy_frame *frame;

	ck_assert_ok(tcopy_channel_write(channel, &one_number, 1, &options, 0, &frame));
	rig_stream_hold(options.stream);
	rig_stream_fill(options.stream, data_of(frame), 7, sizeof(int64_t));
	tcopy_frame_release(frame);
	ck_assert_refused(try_send(channel, 0, 50), TCOPY_ERROR_TIMEOUT,
	                  "waiting for their streams");
	rig_stream_release(options.stream);
	send_numbers(channel, 0, 1);
	end_both(channel, NULL);
	rig_stream_free(options.stream);
}

/* Into the same GPU, by a kernel too, and into pinned slots. The source is then overwritten. */
STREAM_TEST(a_gpu_array_is_sent_in_its_stream, 3)
{
	tcopy_channel_options settings = options_for(2, TCOPY_BLOCK);
	tcopy_frame_options options = { sizeof(options), .stream = rig_stream_new() };
	tcopy_array array = rig_array(rig_gpu_memory_new((uint8_t[16]){ 0 }, 16), TCOPY_UINT8,
	                              SHAPE(8));
	tcopy_channel_info info = { .size = sizeof(info) };
	tcopy_channel *channel;
	tcopy_reader *reader;
	tcopy_frame *frame;
	int64_t found;

	array.device = rig.device;
	array.strides = _i == 1 ? LIST(2) : NULL;
	settings.pinned = _i == 2;
	settings.device = settings.pinned ? "cpu" : rig.device;
	ck_assert_ok(tcopy_channel_create(rig.client, "c", &settings, &channel));
	reader = reader_new(rig.client);
	ck_assert_ok(tcopy_reader_describe(reader, &info));
	ck_assert(info.is_pinned_here == (_i == 2));

	rig_stream_hold(options.stream);
	rig_stream_fill(options.stream, array.data, 7, 16);
	ck_assert_ok(tcopy_channel_send(channel, &(tcopy_frame_input){ .input.array = &array }, 1,
	                                &options, 0, NULL));
	rig_stream_fill(options.stream, array.data, 9, 16);
	expect_none_for_a_while(reader);
	rig_stream_release(options.stream);
	ck_assert_ok(tcopy_reader_receive(reader, PATIENCE_MS, &frame));
	found = settings.pinned ? *(const int64_t *)data_of(frame) : number_in(frame);
	ck_assert_int_eq(found, SEVENS);
	tcopy_frame_release(frame);
	end_both(channel, reader);
	rig_stream_free(options.stream);
	rig_gpu_memory_free(array.data);
}

STREAM_TEST(a_gpu_array_reaches_slots_that_are_not_pinned, 1)
{
	tcopy_array array = rig_array(rig_gpu_memory_new((uint8_t[8]){ 0 }, 8), TCOPY_INT64, 0,
	                              NULL);
	tcopy_channel_options settings = { sizeof(settings), .slot_bytes = 8 };
	tcopy_channel *channel;
	tcopy_reader *reader;
	tcopy_frame *frame;

	ck_assert_ok(tcopy_channel_create(rig.client, "c", &settings, &channel));
	reader = reader_new(rig.client);
	ck_assert_refused(tcopy_channel_send(channel, &(tcopy_frame_input){ .input.array = &array },
	                                     1, NULL, 0, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "is said to be on cpu");
	array.device = rig.device;
	rig_stream_fill(NULL, array.data, 7, 8);
	ck_assert_ok(tcopy_channel_send(channel, &(tcopy_frame_input){ .input.array = &array }, 1,
	                                NULL, 0, NULL));
	ck_assert_ok(tcopy_reader_receive(reader, 0, &frame));
	ck_assert_int_eq(*(const int64_t *)data_of(frame), SEVENS);
	tcopy_frame_release(frame);
	end_both(channel, reader);
	rig_gpu_memory_free(array.data);
}

STREAM_TEST(a_release_in_a_graphs_capture_waits_for_its_end_and_does_not_ruin_it, 1)
{
	tcopy_channel *channel = channel_new(rig.client, 1, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client);
	void *stream = rig_stream_new();
	tcopy_frame *frame;
	void *graph;

	send_numbers(channel, 0, 1);
	frame = take(reader, 0);
	ck_assert_ok(tcopy_frame_follow(frame, NULL, stream));
	ck_assert_int_eq(rig_cuda("cuStreamBeginCapture_v2", (uintptr_t)stream, 0, 0), 0);
	tcopy_frame_release(frame);
	ck_assert_int_eq(rig_cuda("cuStreamEndCapture", (uintptr_t)stream, (uintptr_t)&graph, 0),
	                 0);
	rig_cuda("cuGraphDestroy", (uintptr_t)graph, 0, 0);

	expect_nothing(reader);
	send_numbers(channel, 1, 2);
	expect_numbers(reader, 1, 2);
	end_both(channel, reader);
	rig_stream_free(stream);
}

static void queue_a_frame_and_fork(tcopy_client *client)
{
	tcopy_channel *channel = channel_new(client, 2, TCOPY_BLOCK);
	tcopy_frame_options options = { sizeof(options), .stream = rig_stream_new() };
	tcopy_frame *frame;

	ck_assert_ok(tcopy_channel_await_readers(channel, 1, PATIENCE_MS, NULL));
	ck_assert_ok(tcopy_channel_write(channel, &one_number, 1, &options, 0, &frame));
	rig_stream_hold(options.stream);
	rig_stream_fill(options.stream, data_of(frame), 7, sizeof(int64_t));
	if (fork() == 0) {
		rig_checkpoint();
		((void (*)(void))rig_cuda_symbol("standin_run_orphaned_work"))();
		rig_resume();
		_exit(EXIT_SUCCESS);
	}
	pause();
}

TEST_LOOP(a_dead_writers_kernels_write_into_no_later_frame,
          rig_has_standin() && !rig_shares_by_ipc())
{
	pid_t writer = rig_spawn(queue_a_frame_and_fork);
	tcopy_reader *reader = reader_new(rig.client);
	tcopy_channel *channel;
	tcopy_frame *held;

	rig_await_checkpoint();
	rig_kill(writer);
	channel = channel_new(rig.client, 2, TCOPY_BLOCK);
	send_numbers(channel, 0, 1);
	held = take(reader, 0);
	ck_assert_refused(try_send(channel, 1, 1500), TCOPY_ERROR_TIMEOUT, "may be writing to 1");

	rig_resume();
	rig_await_checkpoint();
	send_numbers(channel, 1, 2);
	expect_numbers(reader, 1, 2);
	ck_assert_int_eq(number_in(held), 0);
	tcopy_frame_release(held);
	end_both(channel, reader);
}
