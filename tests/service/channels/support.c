#include "tests/service/channels/support.h"

#include <poll.h>
#include <stdlib.h>

tcopy_channel_options options_for(uint64_t n_slots, tcopy_on_full on_full)
{
	return (tcopy_channel_options){ sizeof(tcopy_channel_options), n_slots, SLOT_BYTES,
		                        rig.device, .on_full = on_full };
}

tcopy_channel *channel_new(tcopy_client *client, uint64_t n_slots, tcopy_on_full on_full)
{
	tcopy_channel_options options = options_for(n_slots, on_full);
	tcopy_channel *channel;

	ck_assert_ok(tcopy_channel_create(client, "c", &options, &channel));
	return channel;
}

tcopy_reader *reader_new(tcopy_client *client)
{
	tcopy_subscribe_options options = { sizeof(options), PATIENCE_MS };
	tcopy_reader *reader;

	ck_assert_ok(tcopy_subscribe(client, "c", &options, &reader));
	return reader;
}

void end_both(tcopy_channel *channel, tcopy_reader *reader)
{
	tcopy_channel_free(channel);
	tcopy_reader_free(reader);
	ck_assert_ok(tcopy_unpark());
}

tcopy_status try_send(tcopy_channel *channel, int64_t number, int64_t timeout_ms)
{
	tcopy_array array = rig_array(&number, TCOPY_INT64, 0, NULL);

	return tcopy_channel_send(channel, &(tcopy_frame_input){ .input.array = &array }, 1, NULL,
	                          timeout_ms, NULL);
}

void send_numbers(tcopy_channel *channel, int64_t first, int64_t end)
{
	for (int64_t number = first; number < end; number++)
		ck_assert_ok(try_send(channel, number, PATIENCE_MS));
}

tcopy_frame *write_number(tcopy_channel *channel, int64_t number)
{
	tcopy_frame *frame;

	ck_assert_ok(tcopy_channel_write(channel, &(tcopy_frame_tensor){ .dtype = TCOPY_INT64 }, 1,
	                                 NULL, PATIENCE_MS, &frame));
	rig_poke(tcopy_frame_describe(frame)->tensors[0].data, &number, sizeof(number));
	return frame;
}

int64_t number_in(const tcopy_frame *frame)
{
	int64_t number;

	rig_peek(tcopy_frame_describe(frame)->tensors[0].data, &number, sizeof(number));
	return number;
}

tcopy_frame *take(tcopy_reader *reader, int64_t number)
{
	tcopy_frame *frame;

	ck_assert_ok(tcopy_reader_receive(reader, PATIENCE_MS, &frame));
	ck_assert_int_eq(tcopy_frame_describe(frame)->sequence, number);
	ck_assert_int_eq(number_in(frame), number);
	return frame;
}

void expect_numbers(tcopy_reader *reader, int64_t first, int64_t end)
{
	for (int64_t number = first; number < end; number++)
		tcopy_frame_release(take(reader, number));
}

void expect_nothing(tcopy_reader *reader)
{
	tcopy_frame *frame;

	ck_assert_refused(tcopy_reader_receive(reader, 0, &frame), TCOPY_ERROR_TIMEOUT,
	                  "no frame has come on the channel 'c'");
}

const json_t *channel_row(void)
{
	static json_t *report;
	char *text;

	ck_assert_ok(tcopy_report_channels(rig.client, &text));
	json_decref(report);
	report = json_loads(text, 0, NULL);
	free(text);
	return json_array_get(report, 0);
}

int64_t channel_row_integer(const char *field)
{
	return json_integer_value(json_object_get(channel_row(), field));
}

size_t count_listed_readers(void)
{
	return json_array_size(json_object_get(channel_row(), "readers"));
}

bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms) == 1;
}
