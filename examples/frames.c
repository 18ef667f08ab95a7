/*
 * A camera draws frames in a channel's slots, and a viewer reads them there, as in frames.py.
 *
 *     cc frames.c $(pkg-config --cflags --libs tcopy) -o frames && tcopyctl run -- ./frames
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tcopy.h>
#include <unistd.h>

#define N_FRAMES 10
#define N_BYTES ((size_t)1080 * 1920 * 3)

static const int64_t shape[] = { 1080, 1920, 3 };

static void check(tcopy_status status)
{
	if (status != TCOPY_OK) {
		fprintf(stderr, "frames: %s\n", tcopy_last_error());
		exit(EXIT_FAILURE);
	}
}

static void film(tcopy_client *client, uint64_t dies_at)
{
	tcopy_frame_tensor image = { .dtype = TCOPY_UINT8, .rank = 3, .shape = shape };
	tcopy_channel *channel;
	uint64_t sequence;

	check(tcopy_channel_create(client, "cam", NULL, &channel));
	check(tcopy_channel_await_readers(channel, 1, TCOPY_FOREVER, NULL));
	do {
		const tcopy_frame_contents *contents;
		tcopy_frame *frame;

		check(tcopy_channel_write(channel, &image, 1, NULL, TCOPY_FOREVER, &frame));
		contents = tcopy_frame_describe(frame);
		/* Where a decoder would write. */
		memset(contents->tensors[0].data, (int)contents->sequence, N_BYTES);
		if (contents->sequence == dies_at)
			raise(SIGKILL);
		check(tcopy_frame_commit(frame, &sequence));
	} while (sequence < N_FRAMES - 1);
	check(tcopy_channel_close(channel));
	tcopy_channel_free(channel);
}

/* The first is killed in the middle of a frame, and the second carries on. */
static void run_cameras(tcopy_client *client)
{
	if (fork() == 0)
		film(client, 5);
	wait(NULL);
	film(client, N_FRAMES);
}

static void view(tcopy_client *client)
{
	tcopy_subscribe_options options = { .size = sizeof(options), .timeout_ms = 60000 };
	tcopy_reader *reader;
	tcopy_status status;
	tcopy_frame *frame;

	check(tcopy_subscribe(client, "cam", &options, &reader));
	while ((status = tcopy_reader_receive(reader, TCOPY_FOREVER, &frame)) == TCOPY_OK) {
		const tcopy_frame_contents *contents = tcopy_frame_describe(frame);
		const uint8_t *pixels = (const uint8_t *)contents->tensors[0].data;
		uint64_t sum = 0;

		for (size_t i = 0; i < N_BYTES; i++)
			sum += pixels[i];
		printf("frame %" PRIu64 " has a brightness of %" PRIu64 "\n", contents->sequence,
		       sum / N_BYTES);
		tcopy_frame_release(frame);
	}
	if (!tcopy_reader_has_ended(reader))
		check(status);
	tcopy_reader_free(reader);
}

int main(void)
{
	tcopy_client *client;

	check(tcopy_connect(NULL, &client));
	if (fork() == 0) {
		run_cameras(client);
	} else {
		view(client);
		wait(NULL);
	}
	tcopy_disconnect(client);
	return EXIT_SUCCESS;
}
