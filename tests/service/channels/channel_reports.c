/* Channels in tcopyctl and in the metrics. */
#include <stdio.h>

#include "tests/service/channels/support.h"
#include "tests/service/ctl/ctl_support.h"

HOST_TEST(channels_lists_rates_drops_and_each_readers_lag)
{
	tcopy_channel *channel = channel_new(rig.client, 2, TCOPY_DROP_OLDEST);
	tcopy_reader *reader = reader_new(rig.client);
	char readers[96], pid[16];
	tcopy_frame *held;
	const char *out;

	send_numbers(channel, 0, 7);
	held = take(reader, 5);
	out = shell_ok("tcopyctl channels --interval 0.01 | tr -s ' '");
	snprintf(pid, sizeof(pid), " %d (", getpid());
	snprintf(readers, sizeof(readers), "DROPPED COMMAND\nc %d %d 1 1 5 ", getpid(), getuid());
	ck_assert_contains(out, "WRITER\nc cpu 2 x 4.0 KiB drop_oldest 7 0.0 0 B/s 5 1 1 ");
	ck_assert_contains(out, pid);
	ck_assert_contains(out, readers);

	out = shell_ok("tcopyctl metrics");
	ck_assert_contains(out, "\ntcopy_channel_frames_total 7\n");
	ck_assert_contains(out, "\ntcopy_channel_readers 1\n");
	tcopy_channel_free(channel);
	ck_assert_soon(strstr(shell_ok("tcopyctl top --interval 0.01"), " died\n"));

	tcopy_frame_release(held);
	tcopy_reader_free(reader);
	ck_assert_soon(!channel_row());
	out = shell_ok("tcopyctl metrics");
	ck_assert_contains(out, "\ntcopy_channel_bytes_total 56\n");
	ck_assert_contains(out, "\ntcopy_channel_dropped_frames_total 5\n");
	ck_assert_str_eq(shell_ok("tcopyctl channels --json"), "[]\n");
}

static void send_for_ever(tcopy_client *client)
{
	tcopy_channel_options options = options_for(2, TCOPY_BLOCK);
	tcopy_channel *channel;

	ck_assert_ok(tcopy_channel_create(client, "a\xe2\x80\xae\xe2\x80\xac", &options, &channel));
	rig_resume();
	while (try_send(channel, 0, 0) == TCOPY_OK)
		usleep(100);
}

static bool has_rates(const char *command, const char *key)
{
	json_t *report = json_loads(shell_ok("tcopyctl %s --json --interval 0.02", command), 0,
	                            NULL);
	double n_frames, n_bytes;

	ck_assert_int_eq(json_unpack(key ? json_object_get(report, key) : report, "[{s:f s:f}]",
	                             "frames_per_second", &n_frames, "bytes_per_second", &n_bytes),
	                 0);
	json_decref(report);
	return n_frames > 0 && n_bytes > n_frames;
}

HOST_TEST(a_running_channel_has_rates_and_its_name_stays_text)
{
	pid_t writer = rig_spawn(send_for_ever);

	rig_await_checkpoint();
	ck_assert_soon(has_rates("channels", NULL));
	ck_assert_soon(has_rates("top", "channels"));
	ck_assert_contains(shell_ok("tcopyctl channels --interval 0.01"), "\na\\xe2\\x80\\xae");
	rig_kill(writer);
}

HOST_TEST(a_listing_has_each_of_many_channels_once)
{
	tcopy_channel_options options = { sizeof(options), 1, .slot_bytes = 1 };
	tcopy_channel *channels[300];
	char name[16];

	for (size_t i = 0; i < ARRAY_SIZE(channels); i++) {
		snprintf(name, sizeof(name), "n%zu", i);
		ck_assert_ok(tcopy_channel_create(rig.client, name, &options, &channels[i]));
	}
	ck_assert_str_eq(shell_ok("tcopyctl channels --interval 0.01 | grep ^n | tee rows | sort "
	                          "-u | wc -l; wc -l <rows"),
	                 "300\n300\n");
	for (size_t i = 0; i < ARRAY_SIZE(channels); i++)
		tcopy_channel_free(channels[i]);
}
