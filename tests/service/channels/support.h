/* For tests of channels: one named "c", on the device under test, whose frames are numbers. */
#pragma once

#include "tests/service/rig.h"

#define SLOT_BYTES 4096
#define PATIENCE_MS 20000

/* A channel's GPU memory is shared in one way, whichever is the daemon's default. */
#define CHANNEL_TEST(name) TEST_LOOP(name, !rig_shares_by_ipc())
#define BOTH_POLICIES_TEST(name) TEST_LOOP(name, rig_shares_by_ipc() ? 0 : 2)

tcopy_channel_options options_for(uint64_t n_slots, tcopy_on_full on_full);
tcopy_channel *channel_new(tcopy_client *client, uint64_t n_slots, tcopy_on_full on_full);
tcopy_reader *reader_new(tcopy_client *client);
/* Frees them, and then what they have left parked. Either may be NULL. */
void end_both(tcopy_channel *channel, tcopy_reader *reader);

tcopy_status try_send(tcopy_channel *channel, int64_t number, int64_t timeout_ms);
/* The numbers from @first up to @end. */
void send_numbers(tcopy_channel *channel, int64_t first, int64_t end);
/* An open frame of one int64. */
tcopy_frame *write_number(tcopy_channel *channel, int64_t number);

int64_t number_in(const tcopy_frame *frame);
/* Receives a frame, which must have this number and sequence, and leaves it open. */
tcopy_frame *take(tcopy_reader *reader, int64_t number);
/* The same for the numbers from @first up to @end, and releases them. */
void expect_numbers(tcopy_reader *reader, int64_t first, int64_t end);
void expect_nothing(tcopy_reader *reader);

/* The first channel's row in the report, or NULL. Valid until the next. */
const json_t *channel_row(void);
int64_t channel_row_integer(const char *field);
size_t count_listed_readers(void);

bool is_readable(int fd, int timeout_ms);
