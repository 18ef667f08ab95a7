/* Frames, the two policies, and bad input. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/service/channels/support.h"

#define MAX_READERS 256

BOTH_POLICIES_TEST(each_reader_gets_every_frame_from_when_it_joins)
{
	tcopy_channel *channel = channel_new(rig.client, 3, (tcopy_on_full)_i);
	tcopy_reader *early, *late;

	send_numbers(channel, 0, 10);
	early = reader_new(rig.client);
	expect_nothing(early);
	send_numbers(channel, 10, 12);
	late = reader_new(rig.client);
	expect_numbers(early, 10, 12);
	for (int64_t number = 12; number < 30; number++) {
		send_numbers(channel, number, number + 1);
		expect_numbers(early, number, number + 1);
		expect_numbers(late, number, number + 1);
	}
	tcopy_reader_free(late);
	end_both(channel, early);
}

CHANNEL_TEST(a_steady_stream_asks_the_daemon_nothing)
{
	tcopy_channel *channel = channel_new(rig.client, 4, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client);
	int64_t n_bytes = rig_bytes_reserved();
	int64_t n_requests = rig_status("requests");

	for (int64_t number = 0; number < 200; number++) {
		send_numbers(channel, number, number + 1);
		expect_numbers(reader, number, number + 1);
	}
	ck_assert_int_eq(rig_status("requests"), n_requests + 1);
	ck_assert_int_eq(rig_bytes_reserved(), n_bytes);
	end_both(channel, reader);
}

CHANNEL_TEST(a_blocked_writer_is_told_which_reader_is_in_its_way)
{
	tcopy_channel *channel = channel_new(rig.client, 3, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client);
	tcopy_frame *held;
	char who[64];

	send_numbers(channel, 0, 3);
	held = take(reader, 0);
	ck_assert_refused(try_send(channel, 3, 20), TCOPY_ERROR_TIMEOUT,
	                  "none of the 3 slots of the channel 'c' has come free within 20 ms");
	snprintf(who, sizeof(who), "the reader with pid %d ('", getpid());
	ck_assert_contains(tcopy_last_error(), who);
	ck_assert_contains(tcopy_last_error(), "holds 1 and has yet to read 2");
	tcopy_frame_release(held);
	send_numbers(channel, 3, 4);
	expect_numbers(reader, 1, 4);
	end_both(channel, reader);
}

BOTH_POLICIES_TEST(a_held_frame_never_changes_and_holds_no_other_up)
{
	tcopy_channel *channel = channel_new(rig.client, 2, (tcopy_on_full)_i);
	tcopy_reader *reader = reader_new(rig.client);
	tcopy_frame *held;

	send_numbers(channel, 0, 1);
	held = take(reader, 0);
	for (int64_t number = 1; number < 20; number++) {
		send_numbers(channel, number, number + 1);
		expect_numbers(reader, number, number + 1);
	}
	ck_assert_int_eq(number_in(held), 0);
	tcopy_frame_release(held);
	end_both(channel, reader);
}

CHANNEL_TEST(the_oldest_frames_are_dropped_and_counted)
{
	tcopy_channel *channel = channel_new(rig.client, 3, TCOPY_DROP_OLDEST);
	tcopy_reader *reader = reader_new(rig.client);
	tcopy_frame *frames[3];

	send_numbers(channel, 0, 100);
	for (int i = 0; i < 3; i++) {
		frames[i] = take(reader, 97 + i);
		ck_assert_uint_eq(tcopy_frame_describe(frames[i])->n_dropped, i ? 0 : 97);
	}
	ck_assert_int_eq(channel_row_integer("dropped"), 97);
	ck_assert_refused(try_send(channel, 100, 0), TCOPY_ERROR_TIMEOUT, "holds 3");

	tcopy_frame_release(frames[1]);
	send_numbers(channel, 100, 105);
	ck_assert(number_in(frames[0]) == 97 && number_in(frames[2]) == 99);
	frames[1] = take(reader, 104);
	ck_assert_uint_eq(tcopy_frame_describe(frames[1])->n_dropped, 4);
	for (int i = 0; i < 3; i++)
		tcopy_frame_release(frames[i]);
	end_both(channel, reader);
}

CHANNEL_TEST(frames_are_numbered_as_they_are_committed_and_a_discarded_one_is_never_seen)
{
	tcopy_channel *channel = channel_new(rig.client, 3, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client);
	tcopy_frame *second = write_number(channel, 1);
	tcopy_frame *never = write_number(channel, 7);
	tcopy_frame *first = write_number(channel, 0);
	uint64_t sequence;

	ck_assert_refused(try_send(channel, 0, 0), TCOPY_ERROR_TIMEOUT, "this writer has 3 open");
	expect_nothing(reader);
	tcopy_frame_release(never);
	ck_assert_ok(tcopy_frame_commit(first, NULL));
	ck_assert_ok(tcopy_frame_commit(second, &sequence));
	ck_assert_uint_eq(sequence, 1);
	ck_assert_refused(tcopy_frame_commit(second, NULL), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "frame 1 of the channel 'c' is closed");
	send_numbers(channel, 2, 3);
	expect_numbers(reader, 0, 3);
	end_both(channel, reader);
}

/* With padding, or with every byte of the slot taken. */
TEST_LOOP(a_frame_carries_keys_shapes_and_a_tag, rig_shares_by_ipc() ? 0 : 2)
{
	static const double doubles[] = { 1, 2, 3, 4, 5, 6 };
	static uint8_t bytes[SLOT_BYTES] = { 9, 8, 7 };
	int64_t n_bytes = _i ? SLOT_BYTES - sizeof(doubles) - 2 - 4 : 3;
	tcopy_array arrays[] = { rig_array(bytes, TCOPY_UINT8, 1, &n_bytes),
		                 rig_array(doubles, TCOPY_FLOAT64, SHAPE(3, 2)),
		                 rig_array(bytes, TCOPY_BFLOAT16, 0, NULL),
		                 rig_array(NULL, TCOPY_INT32, SHAPE(0, 5)) };
	tcopy_frame_input inputs[] = { { "bytes", { .array = &arrays[0] } },
		                       { "turned", { .array = &arrays[1] } },
		                       { "", { .array = &arrays[2] } },
		                       { "none", { .array = &arrays[3] } },
		                       { "tensor", { .tensor = rig_count_on(rig.device, 1) } } };
	tcopy_frame_options options = { sizeof(options), .tag = "a\0b", .n_tag_bytes = 3 };
	tcopy_channel *channel = channel_new(rig.client, 1, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client);
	const tcopy_frame_contents *contents;
	tcopy_frame *frame;
	double found[6];

	arrays[1].strides = LIST(1, 3);
	ck_assert_ok(tcopy_channel_send(channel, inputs, 5, &options, 0, NULL));
	ck_assert_ok(tcopy_reader_receive(reader, PATIENCE_MS, &frame));
	contents = tcopy_frame_describe(frame);
	ck_assert(contents->n_tensors == 5 && contents->n_tag_bytes == 3);
	ck_assert_bytes(contents->tag, "a\0b", 3);
	for (size_t i = 0; i < 5; i++) {
		const tcopy_frame_tensor *tensor = &contents->tensors[i];

		ck_assert_str_eq(tensor->key, inputs[i].key);
		ck_assert_uint_eq(
			(uintptr_t)tensor->data % (_i ? tcopy_dtype_size(tensor->dtype) : 64), 0);
	}
	ck_assert(contents->tensors[2].dtype == TCOPY_BFLOAT16 && contents->tensors[2].rank == 0);
	ck_assert_bytes(contents->tensors[3].shape, LIST(0, 5), 2 * sizeof(int64_t));
	rig_peek(contents->tensors[1].data, found, sizeof(found));
	ck_assert_bytes(found, ((double[]){ 1, 4, 2, 5, 3, 6 }), sizeof(found));
	rig_peek(contents->tensors[0].data, found, 3);
	ck_assert_bytes(found, bytes, 3);
	tcopy_frame_release(frame);

	/* The slot's next frames have other descriptions. */
	ck_assert_ok(tcopy_channel_send(channel, NULL, 0, &options, PATIENCE_MS, NULL));
	ck_assert_ok(tcopy_reader_receive(reader, PATIENCE_MS, &frame));
	ck_assert_uint_eq(tcopy_frame_describe(frame)->n_tensors, 0);
	tcopy_frame_release(frame);
	send_numbers(channel, 2, 3);
	frame = take(reader, 2);
	ck_assert(!tcopy_frame_describe(frame)->tensors[0].key &&
	          !tcopy_frame_describe(frame)->n_tag_bytes);
	tcopy_frame_release(frame);
	end_both(channel, reader);
}

static void refuse_frame(tcopy_channel *channel, const tcopy_frame_tensor *tensors, size_t count,
                         const char *cause)
{
	tcopy_frame *frame;

	ck_assert_refused(tcopy_channel_write(channel, tensors, count, NULL, TCOPY_FOREVER, &frame),
	                  TCOPY_ERROR_INVALID_ARGUMENT, cause);
}

/* The ring is full, so a check that came after the claim would drop a frame. */
CHANNEL_TEST(a_frame_that_is_refused_costs_the_stream_nothing)
{
	static char long_tag[TCOPY_MAX_TAG_BYTES + 1], keys[200][16];
	tcopy_frame_options tagged = { sizeof(tagged), long_tag, .n_tag_bytes = sizeof(long_tag) };
	tcopy_channel *channel = channel_new(rig.client, 1, TCOPY_DROP_OLDEST);
	tcopy_reader *reader = reader_new(rig.client);
	tcopy_frame_tensor many[200];

	send_numbers(channel, 0, 1);
	refuse_frame(channel, &(tcopy_frame_tensor){ NULL, TCOPY_INT16, SHAPE(3, 683), NULL }, 1,
	             "a frame of int16[3,683] has 4098 bytes, and slot_bytes is 4096");
	refuse_frame(channel, &(tcopy_frame_tensor){ NULL, TCOPY_INT16, SHAPE(-1), NULL }, 1,
	             "negative");
	refuse_frame(channel, &(tcopy_frame_tensor){ NULL, TCOPY_INT16, SHAPE(INT64_MAX, 4), NULL },
	             1, "overflows");
	refuse_frame(channel, &(tcopy_frame_tensor){ .dtype = 99 }, 1, "99");
	refuse_frame(channel, &(tcopy_frame_tensor){ "\xff", .dtype = TCOPY_BOOL }, 1, "UTF-8");
	for (int i = 0; i < 200; i++) {
		snprintf(keys[i], sizeof(keys[i]), "%d", i);
		many[i] = (tcopy_frame_tensor){ keys[i], .dtype = TCOPY_BOOL };
	}
	refuse_frame(channel, many, 200,
	             "200 tensors take 4800 bytes, and a slot of 4096 has room for 2048");
	many[2].key = "0";
	refuse_frame(channel, many, 3, "has the key '0' twice");
	many[2].key = NULL;
	refuse_frame(channel, many, 3, "needs a key");
	ck_assert_refused(tcopy_channel_send(channel, NULL, 0, &tagged, 0, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT,
	                  "the tag has 1025 bytes, and the limit is 1024");
	ck_assert_refused(tcopy_channel_send(channel, &(tcopy_frame_input){ .input.tensor = { 1 } },
	                                     1, NULL, 0, NULL),
	                  TCOPY_ERROR_NOT_FOUND, "");
	expect_numbers(reader, 0, 1);
	end_both(channel, reader);
}

static void refuse_channel(tcopy_channel_options options, tcopy_status status, const char *cause)
{
	tcopy_channel *channel;

	ck_assert_refused(tcopy_channel_create(rig.client, "c", &options, &channel), status, cause);
}

CHANNEL_TEST(a_second_writer_or_other_settings_are_refused_by_their_values)
{
	tcopy_channel *channel = channel_new(rig.client, 3, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client);
	char who[64];

	snprintf(who, sizeof(who), "cannot create the channel 'c': it has a writer already: pid %d",
	         getpid());
	refuse_channel(options_for(3, TCOPY_BLOCK), TCOPY_ERROR_CONFLICT, who);
	send_numbers(channel, 0, 1);
	tcopy_channel_free(channel);

	refuse_channel(options_for(4, TCOPY_BLOCK), TCOPY_ERROR_CONFLICT,
	               "waiting for a writer with slots=3, slot_bytes=4096, on_full=block");
	ck_assert_contains(tcopy_last_error(), "this one has slots=4");
	refuse_channel(options_for(3, TCOPY_DROP_OLDEST), TCOPY_ERROR_CONFLICT,
	               "on_full=drop_oldest");
	channel = channel_new(rig.client, 3, TCOPY_BLOCK);
	send_numbers(channel, 1, 2);
	expect_numbers(reader, 0, 2);
	end_both(channel, reader);
}

CHANNEL_TEST(settings_past_their_limits_are_refused_and_leave_nothing)
{
	tcopy_channel_options options = options_for(4096, TCOPY_BLOCK);
	tcopy_reader *reader;

	refuse_channel(options_for(4097, TCOPY_BLOCK), TCOPY_ERROR_INVALID_ARGUMENT,
	               "1 to 4096 slots, not 4097");
	refuse_channel(options_for(1, 2), TCOPY_ERROR_INVALID_ARGUMENT, "no tcopy_on_full 2");
	options.slot_bytes = UINT64_MAX;
	refuse_channel(options, TCOPY_ERROR_INVALID_ARGUMENT, "a slot has from 1 byte to 1.0 TiB");
	options.slot_bytes = GIB;
	refuse_channel(options, TCOPY_ERROR_OUT_OF_MEMORY, "needs 4.0 TiB");
	ck_assert_refused(tcopy_subscribe(rig.client, "c", NULL, &reader), TCOPY_ERROR_NOT_FOUND,
	                  "cannot subscribe to 'c': there is no such channel");
	ck_assert_ptr_null(channel_row());
}

CHANNEL_TEST(after_a_close_readers_get_what_is_left_and_the_name_is_free)
{
	tcopy_channel *channel = channel_new(rig.client, 3, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client);
	tcopy_channel *other;
	tcopy_reader *late;
	tcopy_frame *frame;

	send_numbers(channel, 0, 2);
	frame = write_number(channel, 2);
	ck_assert(tcopy_reader_has_writer(reader) && !tcopy_reader_has_ended(reader));
	ck_assert_ok(tcopy_channel_close(channel));
	ck_assert_ok(tcopy_channel_close(channel));
	ck_assert(!tcopy_reader_has_writer(reader) && tcopy_reader_has_ended(reader));
	ck_assert_refused(tcopy_subscribe(rig.client, "c", NULL, &late), TCOPY_ERROR_NOT_FOUND, "");
	other = channel_new(rig.client, 5, TCOPY_DROP_OLDEST);
	ck_assert_refused(tcopy_frame_commit(frame, NULL), TCOPY_ERROR_DISCONNECTED, "is closed");
	ck_assert_refused(try_send(channel, 2, 0), TCOPY_ERROR_DISCONNECTED,
	                  "the channel 'c' is closed");

	late = reader_new(rig.client);
	send_numbers(other, 0, 1);
	expect_numbers(late, 0, 1);
	expect_numbers(reader, 0, 2);
	ck_assert_refused(tcopy_reader_receive(reader, TCOPY_FOREVER, &frame),
	                  TCOPY_ERROR_DISCONNECTED, "is closed, and has no frames left");
	end_both(other, late);
	end_both(channel, reader);
}

CHANNEL_TEST(a_mapping_holds_its_slot_past_its_frame_and_its_reader)
{
	tcopy_channel *channel = channel_new(rig.client, 1, TCOPY_DROP_OLDEST);
	tcopy_reader *reader = reader_new(rig.client);
	tcopy_mapping *mapping, *refused;
	tcopy_frame *frame;
	int64_t number;

	send_numbers(channel, 0, 6);
	frame = take(reader, 5);
	ck_assert_ok(tcopy_frame_map(frame, false, &mapping));
	tcopy_frame_release(frame);
	ck_assert_refused(tcopy_frame_map(frame, false, &refused), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "frame 5 of the channel 'c' is closed");
	tcopy_reader_free(reader);
	ck_assert_refused(try_send(channel, 6, 20), TCOPY_ERROR_TIMEOUT, "holds 1");
	rig_peek(tcopy_mapping_data(mapping), &number, sizeof(number));
	ck_assert_int_eq(number, 5);

	tcopy_unmap(mapping);
	send_numbers(channel, 6, 7);
	ck_assert_soon(count_listed_readers() == 0);
	end_both(channel, NULL);
}

static uint8_t *map_private(tcopy_frame *frame, tcopy_mapping **mapping)
{
	ck_assert_ok(tcopy_frame_map(frame, true, mapping));
	return tcopy_mapping_data(*mapping);
}

/* One that is copied, and one whose mapping serves again. */
TEST_LOOP(a_private_write_reaches_no_other_mapping_and_no_later_frame, rig_has_gpu() ? 0 : 2)
{
	static uint8_t bytes[3 * MIB];
	int64_t count = _i ? 3 * MIB : 100;
	tcopy_channel_options options = { sizeof(options), 1, .slot_bytes = 3 * MIB };
	tcopy_array array = rig_array(bytes, TCOPY_UINT8, 1, &count);
	tcopy_channel *channel;
	tcopy_reader *reader;

	ck_assert_ok(tcopy_channel_create(rig.client, "c", &options, &channel));
	reader = reader_new(rig.client);
	for (int round = 1; round <= 4; round++) {
		tcopy_mapping *first, *second;
		tcopy_frame *frame;
		uint8_t *own;

		memset(bytes, round, sizeof(bytes));
		ck_assert_ok(tcopy_channel_send(
			channel, &(tcopy_frame_input){ .input.array = &array }, 1, NULL, 0, NULL));
		ck_assert_ok(tcopy_reader_receive(reader, 0, &frame));
		own = map_private(frame, &first);
		ck_assert_bytes(own, bytes, count);
		if (round % 2 == 0)
			own[count - 1] = 99;
		ck_assert_bytes(map_private(frame, &second), bytes, count);
		ck_assert_bytes(tcopy_frame_describe(frame)->tensors[0].data, bytes, count);
		tcopy_frame_release(frame);
		tcopy_unmap(first);
		tcopy_unmap(second);
	}
	end_both(channel, reader);
}

HOST_TEST(a_put_copies_a_frame)
{
	tcopy_channel *channel = channel_new(rig.client, 1, TCOPY_BLOCK);
	tcopy_frame *frame = write_number(channel, 5);
	tcopy_array array = rig_array(tcopy_frame_describe(frame)->tensors[0].data, TCOPY_INT64, 0,
	                              NULL);
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_put(rig.client, &(tcopy_operand){ .array = &array }, 1, NULL, &tensor));
	tcopy_frame_release(frame);
	send_numbers(channel, 0, 1);
	rig_check_mapped(rig.client, tensor, &(int64_t){ 5 }, sizeof(int64_t));
	end_both(channel, NULL);
}

HOST_TEST(a_channel_takes_so_many_readers_while_its_writer_is_idle)
{
	tcopy_channel *channel = channel_new(rig.client, 2, TCOPY_BLOCK);
	tcopy_reader *readers[MAX_READERS + 1];
	size_t count;

	for (int i = 0; i < 2 * MAX_READERS; i++)
		tcopy_reader_free(reader_new(rig.client));
	ck_assert_soon(count_listed_readers() == 0);
	for (int i = 0; i < MAX_READERS; i++)
		readers[i] = reader_new(rig.client);
	ck_assert_refused(tcopy_subscribe(rig.client, "c", NULL, &readers[MAX_READERS]),
	                  TCOPY_ERROR_LIMIT, "the limit of 256 readers");
	ck_assert_ok(tcopy_channel_await_readers(channel, 0, 0, &count));
	ck_assert_uint_eq(count, MAX_READERS);
	send_numbers(channel, 0, 2);
	for (int i = 0; i < MAX_READERS; i++) {
		expect_numbers(readers[i], 0, 2);
		tcopy_reader_free(readers[i]);
	}
	end_both(channel, NULL);
}
