/*
 * A round trip of 64 bytes through two channels, beside one of a bare word in a memfd. It needs a
 * daemon. From sleep, each side idles for long enough that the other has stopped spinning, and the
 * time is that from a send to the return of the other side's receive.
 */
#include <err.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/support.h"
#include "src/base/spin.h"

#define N_ROUNDS 15
#define TRIPS_PER_SAMPLE 200
#define SAMPLES_PER_ROUND 50
#define WAKES_PER_ROUND 100
#define IDLE_US 300

struct message {
	int64_t sent_ns;
	int64_t wake_ns; /* in an answer: how long the question took to arrive */
	char rest[48];
};

/* One direction, by each of the means. */
struct word {
	_Alignas(128) _Atomic uint32_t count;
	struct message message;
};

struct side {
	tcopy_channel *channel;
	tcopy_reader *reader;
	tcopy_frame *frame;
	struct word *out, *in;
	uint32_t n_received;
	bool asks;
};

struct means {
	void (*send)(struct side *side, const struct message *message);
	void (*receive)(struct side *side, struct message *message);
};

static void channel_send(struct side *side, const struct message *message)
{
	static const int64_t shape[] = { sizeof(*message) };
	tcopy_array array = { sizeof(array), (void *)message, TCOPY_UINT8, 1, .shape = shape };

	check(tcopy_channel_send(side->channel, &(tcopy_frame_input){ .input.array = &array }, 1,
	                         NULL, TCOPY_FOREVER, NULL));
}

/* As in a loop over frames, each is kept until the next is wanted. */
static void channel_receive(struct side *side, struct message *message)
{
	tcopy_frame_release(side->frame);
	check(tcopy_reader_receive(side->reader, TCOPY_FOREVER, &side->frame));
	memcpy(message, tcopy_frame_describe(side->frame)->tensors[0].data, sizeof(*message));
}

static void word_send(struct side *side, const struct message *message UNUSED)
{
	atomic_store_explicit(&side->out->count, side->n_received + side->asks,
	                      memory_order_release);
}

static void word_receive(struct side *side, struct message *message UNUSED)
{
	while (side->in->count == side->n_received)
		spin_relax();
	side->n_received++;
}

static void futex_send(struct side *side, const struct message *message)
{
	side->out->message = *message;
	word_send(side, message);
	syscall(SYS_futex, &side->out->count, FUTEX_WAKE, 1);
}

static void futex_receive(struct side *side, struct message *message)
{
	while (side->in->count == side->n_received)
		syscall(SYS_futex, &side->in->count, FUTEX_WAIT, side->n_received, NULL);
	side->n_received++;
	*message = side->in->message;
}

static void spin_round(struct side *side, struct means means, struct samples *samples)
{
	struct message message = { 0 };

	for (int i = 0; i < SAMPLES_PER_ROUND; i++) {
		int64_t start_ns = now_ns();

		for (int trip = 0; trip < TRIPS_PER_SAMPLE; trip++) {
			if (side->asks)
				means.send(side, &message);
			means.receive(side, &message);
			if (!side->asks)
				means.send(side, &message);
		}
		samples->ns[samples->count++] = (now_ns() - start_ns) / TRIPS_PER_SAMPLE;
	}
}

static void send_after_idling(struct side *side, struct means means, int64_t wake_ns)
{
	for (int64_t end_ns = now_ns() + IDLE_US * 1000; now_ns() < end_ns;)
		;
	means.send(side, &(struct message){ now_ns(), wake_ns, "" });
}

static void sleep_round(struct side *side, struct means means, struct samples *samples)
{
	for (int i = 0; i < WAKES_PER_ROUND; i++) {
		struct message message;
		int64_t wake_ns;

		if (side->asks)
			send_after_idling(side, means, 0);
		means.receive(side, &message);
		wake_ns = now_ns() - message.sent_ns;
		if (!side->asks)
			send_after_idling(side, means, wake_ns);
		samples->ns[samples->count++] = wake_ns + message.wake_ns;
	}
}

static void run_side(struct word words[2], bool asks)
{
	static struct samples channel_spins, word_spins, channel_wakes, futex_wakes;
	tcopy_channel_options options = { sizeof(options), .slot_bytes = sizeof(struct message) };
	tcopy_subscribe_options patiently = { sizeof(patiently), TCOPY_FOREVER };
	struct side side = { .out = &words[asks], .in = &words[!asks], .asks = asks };
	struct means channel = { channel_send, channel_receive };
	tcopy_client *client;

	check(tcopy_connect(NULL, &client));
	check(tcopy_channel_create(client, asks ? "ping" : "pong", &options, &side.channel));
	check(tcopy_subscribe(client, asks ? "pong" : "ping", &patiently, &side.reader));
	check(tcopy_channel_await_readers(side.channel, 1, TCOPY_FOREVER, NULL));
	pin_to_processor(asks);

	for (int i = 0; i < N_ROUNDS; i++) {
		spin_round(&side, channel, &channel_spins);
		spin_round(&side, (struct means){ word_send, word_receive }, &word_spins);
		sleep_round(&side, channel, &channel_wakes);
		sleep_round(&side, (struct means){ futex_send, futex_receive }, &futex_wakes);
	}
	if (asks) {
		samples_print(&channel_spins, "channel", 0);
		samples_print(&word_spins, "word", 0);
		samples_print(&channel_wakes, "channel-asleep", 0);
		samples_print(&futex_wakes, "futex", 0);
	}
	tcopy_frame_release(side.frame);
	tcopy_reader_free(side.reader);
	tcopy_channel_free(side.channel);
	tcopy_disconnect(client);
}

int main(void)
{
	int fd = memfd_create("words", MFD_CLOEXEC);
	struct word *words = MAP_FAILED;
	pid_t answerer;

	if (fd >= 0 && ftruncate(fd, 2 * sizeof(*words)) == 0)
		words = mmap(NULL, 2 * sizeof(*words), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	answerer = words == MAP_FAILED ? -1 : fork();
	if (answerer < 0)
		err(EXIT_FAILURE, "cannot start the other side");

	run_side(words, answerer > 0);
	if (answerer > 0)
		waitpid(answerer, NULL, 0);
	return EXIT_SUCCESS;
}
