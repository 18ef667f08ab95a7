/*
 * Whether one process's stream can wait for a counter that another's stream writes. Everything is
 * allocated and used once before a wait is queued: behind one, the driver may block its caller.
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/gpu/probes/buffer.h"
#include "tests/gpu/probes/figure.h"
#include "tests/gpu/probes/probes.h"

/* The counter is at the start of the buffer, and the data that it guards comes later. */
#define DATA_OFFSET ((size_t)(4 * KIB))
#define DATA_BYTES ((size_t)MIB)
#define OLD_DATA 1
#define NEW_DATA 2

/* The counter starts here, and rises by one in each round. It needs all of its 64 bits. */
#define FIRST_COUNT (UINT64_C(1) << 40)
#define N_TIMED_ROUNDS 100

/* Time for a wait that holds nothing back to show it, and for a waiter to settle into its wait. */
#define EARLY_WAKE_MICROSECONDS 100000
#define SETTLE_MICROSECONDS 2000

/* IPC memory is first, so that a driver which fails on VMM memory still gives one answer. */
static const enum way ways[] = { WAY_IPC, WAY_VMM };

static CUstream new_stream(void)
{
	CUstream stream;

	must(driver.cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
	return stream;
}

static void queue_wait(CUstream stream, const struct buffer *buffer, uint64_t count)
{
	must(extra.cuStreamWaitValue64, stream, buffer->address, count, CU_STREAM_WAIT_VALUE_GEQ);
}

static void write_count(CUstream stream, const struct buffer *buffer, uint64_t count)
{
	must(extra.cuStreamWriteValue64, stream, buffer->address, count,
	     CU_STREAM_WRITE_VALUE_DEFAULT);
	must(driver.cuStreamSynchronize, stream);
}

/* Returns when the stream got past the wait, on a clock that the processes share. */
static int64_t finish_wait(struct peer *writer, CUstream stream)
{
	peer_notify(writer);
	must(driver.cuStreamSynchronize, stream);
	return now_ns();
}

static void read_behind_waits(struct peer *writer, CUstream stream, const struct buffer *buffer,
                              uint8_t *pinned)
{
	for (uint64_t round = 0; round < 2; round++) {
		uint8_t expected = round == 0 ? OLD_DATA : NEW_DATA;

		queue_wait(stream, buffer, FIRST_COUNT + round);
		must(driver.cuMemcpyDtoHAsync, pinned, buffer->address + DATA_OFFSET, DATA_BYTES,
		     stream);
		finish_wait(writer, stream);
		if (pinned[0] != expected || memcmp(pinned, pinned + 1, DATA_BYTES - 1) != 0)
			fail("a read behind a wait on %s memory misses what came before the write",
			     way_name(buffer->way));
		peer_notify(writer);
	}
}

static void wait_for_counts(struct peer *writer)
{
	CUstream stream;
	void *pinned;

	context_start();
	stream = new_stream();
	must(driver.cuMemHostAlloc, &pinned, DATA_BYTES, 0);

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		struct buffer buffer = buffer_receive(writer);

		buffer_import(&buffer);
		read_behind_waits(writer, stream, &buffer, pinned);
		for (uint64_t round = 0; round < N_TIMED_ROUNDS; round++) {
			int64_t woken_ns;

			queue_wait(stream, &buffer, FIRST_COUNT + 2 + round);
			woken_ns = finish_wait(writer, stream);
			peer_send(writer, &woken_ns, sizeof(woken_ns), -1);
		}
		buffer_free(&buffer);
		peer_notify(writer);
	}
}

static void queue_data(CUstream stream, const struct buffer *buffer, uint8_t value)
{
	must(driver.cuMemsetD8Async, buffer->address + DATA_OFFSET, value, DATA_BYTES, stream);
}

static struct buffer new_counter(CUstream stream, enum way way)
{
	struct buffer buffer = buffer_new(way, BUFFER_SMALL_BYTES);

	queue_data(stream, &buffer, OLD_DATA);
	if (extra.cuStreamWriteValue64(stream, buffer.address, FIRST_COUNT,
	                               CU_STREAM_WRITE_VALUE_DEFAULT) == CUDA_ERROR_NOT_SUPPORTED)
		skip("the driver has no stream writes on %s memory", way_name(way));
	write_count(stream, &buffer, FIRST_COUNT);
	return buffer;
}

/* The waiter reads twice: behind a count that is reached already, and behind the next. */
static void check_order(struct peer *waiter, CUstream stream, const struct buffer *buffer)
{
	peer_await(waiter);
	peer_await(waiter);

	peer_await(waiter);
	usleep(EARLY_WAKE_MICROSECONDS);
	if (peer_is_ready(waiter))
		fail("a wait on %s memory ends before its count is written", way_name(buffer->way));
	queue_data(stream, buffer, NEW_DATA);
	write_count(stream, buffer, FIRST_COUNT + 1);
	peer_await(waiter);
}

/* From the call that queues the write, to the return of the waiter's cuStreamSynchronize(). */
static double time_wakes(struct peer *waiter, CUstream stream, const struct buffer *buffer)
{
	double samples[N_TIMED_ROUNDS];
	double median;

	for (uint64_t round = 0; round < N_TIMED_ROUNDS; round++) {
		int64_t written_ns, woken_ns;

		peer_await(waiter);
		usleep(SETTLE_MICROSECONDS);
		written_ns = now_ns();
		write_count(stream, buffer, FIRST_COUNT + 2 + round);
		peer_receive(waiter, &woken_ns, sizeof(woken_ns));
		if (woken_ns < written_ns)
			fail("a wait on %s memory ends before its count is written",
			     way_name(buffer->way));
		samples[round] = (double)(woken_ns - written_ns) / 1000;
	}

	median = quantile(samples, N_TIMED_ROUNDS, 0.5);
	figure(median, "us", "stream-fence-%s-median", way_name(buffer->way));
	figure(quantile(samples, N_TIMED_ROUNDS, 1), "us", "stream-fence-%s-worst",
	       way_name(buffer->way));
	return median;
}

void probe_stream_fence(void)
{
	struct peer *waiter = peer_start("waiter", wait_for_counts);
	double medians[WAY_COUNT];
	CUstream stream;

	context_start();
	if (!context_has(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS))
		skip("the GPU has no 64-bit stream writes and waits");
	stream = new_stream();

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		struct buffer buffer = new_counter(stream, ways[i]);

		waiter->name = ways[i] == WAY_VMM ? "waiter on vmm memory" : "waiter on ipc memory";
		buffer_send(waiter, &buffer);
		check_order(waiter, stream, &buffer);
		medians[ways[i]] = time_wakes(waiter, stream, &buffer);
		peer_await(waiter);
		buffer_free(&buffer);
	}

	peer_join(waiter);
	must(driver.cuStreamDestroy, stream);
	printf("a stream's write wakes another process in %.0f us on vmm memory, and %.0f us on "
	       "ipc\n",
	       medians[WAY_VMM], medians[WAY_IPC]);
}
