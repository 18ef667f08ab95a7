/* Waiting: for a channel, for frames and for slots; by a descriptor, and in several threads. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "tests/service/channels/support.h"

#define N_THREADS 3
#define N_FRAMES 3000

static void write_slowly(tcopy_client *client)
{
	tcopy_channel *channel;

	rig_await_checkpoint();
	channel = channel_new(client, 2, TCOPY_BLOCK);
	ck_assert_ok(tcopy_channel_await_readers(channel, 1, PATIENCE_MS, NULL));
	/* The reader spins, sleeps on its futex, and sleeps on its line. */
	for (int number = 0; number < 3; number++) {
		usleep((useconds_t[]){ 0, 5000, 150000 }[number]);
		send_numbers(channel, number, number + 1);
	}
	ck_assert_ok(tcopy_channel_close(channel));
	tcopy_channel_free(channel);
}

HOST_TEST(a_reader_waits_for_its_channel_its_frames_and_the_end)
{
	tcopy_subscribe_options briefly = { sizeof(briefly), 20 };
	pid_t writer = rig_spawn(write_slowly);
	tcopy_reader *reader;
	tcopy_frame *frame;

	ck_assert_refused(tcopy_subscribe(rig.client, "c", &briefly, &reader),
	                  TCOPY_ERROR_NOT_FOUND, "no such channel");
	rig_resume();
	reader = reader_new(rig.client);
	expect_numbers(reader, 0, 3);
	ck_assert_int_eq(tcopy_reader_receive(reader, TCOPY_FOREVER, &frame),
	                 TCOPY_ERROR_DISCONNECTED);
	rig_join(writer);
	tcopy_reader_free(reader);
}

HOST_TEST(a_readers_descriptor_is_readable_while_it_has_news)
{
	tcopy_channel *channel = channel_new(rig.client, 4, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client);
	int fd;

	send_numbers(channel, 0, 1);
	ck_assert_ok(tcopy_reader_fd(reader, &fd));
	for (int64_t number = 0; number < 9; number += 3) {
		send_numbers(channel, number + !number, number + 3);
		for (int64_t i = number; i < number + 3; i++) {
			ck_assert(is_readable(fd, 0));
			expect_numbers(reader, i, i + 1);
		}
		ck_assert(!is_readable(fd, 0));
	}
	ck_assert_ok(tcopy_channel_close(channel));
	ck_assert(is_readable(fd, 0));
	end_both(channel, reader);
}

HOST_TEST(a_writers_descriptor_says_when_to_try_again)
{
	tcopy_channel *channel = channel_new(rig.client, 1, TCOPY_BLOCK);
	int fd = tcopy_channel_fd(channel);
	tcopy_reader *reader;
	tcopy_frame *frame;

	ck_assert_refused(tcopy_channel_await_readers(channel, 1, 0, NULL), TCOPY_ERROR_TIMEOUT,
	                  "has 0 readers, not 1");
	ck_assert(!is_readable(fd, 0));
	reader = reader_new(rig.client);
	ck_assert(is_readable(fd, 0));

	frame = write_number(channel, 0);
	ck_assert(try_send(channel, 0, 0) == TCOPY_ERROR_TIMEOUT && !is_readable(fd, 0));
	tcopy_frame_release(frame);
	ck_assert(is_readable(fd, 0));
	for (int64_t number = 0; number < 3; number++) {
		ck_assert_ok(try_send(channel, number, 0));
		ck_assert(try_send(channel, 0, 0) == TCOPY_ERROR_TIMEOUT && !is_readable(fd, 0));
		expect_numbers(reader, number, number + 1);
		ck_assert(is_readable(fd, 0));
	}
	end_both(channel, reader);
}

static bool give_up(void *context UNUSED, uint64_t done_bytes UNUSED, uint64_t total_bytes UNUSED)
{
	return false;
}

HOST_TEST(every_wait_can_be_interrupted)
{
	tcopy_subscribe_options patiently = { sizeof(patiently), TCOPY_FOREVER };
	tcopy_channel *channel = channel_new(rig.client, 1, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client), *other;
	tcopy_frame *frame;

	tcopy_set_interrupt((tcopy_interrupt){ give_up, NULL });
	ck_assert_int_eq(tcopy_subscribe(rig.client, "d", &patiently, &other),
	                 TCOPY_ERROR_CANCELLED);
	ck_assert_int_eq(tcopy_reader_receive(reader, TCOPY_FOREVER, &frame),
	                 TCOPY_ERROR_CANCELLED);
	ck_assert_int_eq(tcopy_channel_await_readers(channel, 2, TCOPY_FOREVER, NULL),
	                 TCOPY_ERROR_CANCELLED);
	send_numbers(channel, 0, 1);
	ck_assert_int_eq(try_send(channel, 1, TCOPY_FOREVER), TCOPY_ERROR_CANCELLED);
	tcopy_set_interrupt((tcopy_interrupt){ 0 });
	expect_numbers(reader, 0, 1);
	end_both(channel, reader);
}

static struct {
	tcopy_channel *channel;
	tcopy_reader *reader;
	atomic_int n_seen[N_THREADS * N_FRAMES];
	atomic_int next_number;
} crowd;

static void *send_share(void *unused UNUSED)
{
	for (int i = 0; i < N_FRAMES; i++)
		if (try_send(crowd.channel, crowd.next_number++, TCOPY_FOREVER) != TCOPY_OK)
			break;
	return NULL;
}

static void *receive_share(void *unused UNUSED)
{
	tcopy_frame *frame;

	while (tcopy_reader_receive(crowd.reader, TCOPY_FOREVER, &frame) == TCOPY_OK) {
		crowd.n_seen[*(const int64_t *)tcopy_frame_describe(frame)->tensors[0].data]++;
		tcopy_frame_release(frame);
	}
	return NULL;
}

static void start_threads(pthread_t threads[N_THREADS], void *(*body)(void *))
{
	for (int i = 0; i < N_THREADS; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, body, NULL), 0);
}

static void join_threads(const pthread_t threads[N_THREADS])
{
	for (int i = 0; i < N_THREADS; i++)
		pthread_join(threads[i], NULL);
}

HOST_TEST(threads_share_a_writer_and_a_reader)
{
	pthread_t senders[N_THREADS], receivers[N_THREADS];

	crowd.channel = channel_new(rig.client, 2, TCOPY_BLOCK);
	crowd.reader = reader_new(rig.client);
	start_threads(senders, send_share);
	start_threads(receivers, receive_share);
	join_threads(senders);
	ck_assert_ok(tcopy_channel_close(crowd.channel));
	join_threads(receivers);
	for (int i = 0; i < N_THREADS * N_FRAMES; i++)
		ck_assert(crowd.n_seen[i] == 1);
	end_both(crowd.channel, crowd.reader);
}

/* On the futex, and on the line. */
TEST_LOOP(a_close_ends_the_waits_of_other_threads, rig_has_gpu() ? 0 : 2)
{
	pthread_t threads[N_THREADS];
	tcopy_reader *idle;

	crowd.channel = channel_new(rig.client, 2, TCOPY_BLOCK);
	crowd.reader = reader_new(rig.client);
	start_threads(threads, receive_share);
	usleep(_i ? 150000 : 5000);
	tcopy_reader_close(crowd.reader);
	join_threads(threads);

	idle = reader_new(rig.client);
	start_threads(threads, send_share);
	ck_assert_soon(crowd.next_number == 2 + N_THREADS);
	ck_assert_ok(tcopy_channel_close(crowd.channel));
	join_threads(threads);
	tcopy_reader_free(idle);
	end_both(crowd.channel, crowd.reader);
}

HOST_TEST(a_writer_that_had_no_descriptor_for_a_reader_gets_it_later)
{
	tcopy_channel *channel = channel_new(rig.client, 2, TCOPY_BLOCK);
	tcopy_reader *reader = reader_new(rig.client);
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max });
	ck_assert_int_eq(try_send(channel, 0, 0), TCOPY_ERROR_LIMIT);
	setrlimit(RLIMIT_NOFILE, &limit);
	ck_assert_contains(tcopy_last_error(), "cannot take in a new reader");
	send_numbers(channel, 0, 2);
	expect_numbers(reader, 0, 2);
	end_both(channel, reader);
}
