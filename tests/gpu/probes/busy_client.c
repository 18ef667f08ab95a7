/* How long a daemon's small copy takes, alone and while a client keeps the GPU full. */
#include <stdio.h>
#include <unistd.h>

#include "tests/gpu/probes/copy.h"
#include "tests/gpu/probes/figure.h"
#include "tests/gpu/probes/pattern.h"
#include "tests/gpu/probes/probes.h"

#define COPY_BYTES ((size_t)(64 * KIB))
#define MAX_SAMPLES 200
#define SAMPLING_MS 250
/* Copies that came back to back would share one time slice. */
#define PAUSE_US 500

static void keep_busy(struct peer *daemon)
{
	struct buffer dst;
	struct buffer src;
	struct copy copy;

	context_start();
	copy_load_kernels();
	dst = buffer_new(WAY_IPC, buffer_large_bytes());
	src = buffer_new(WAY_IPC, dst.n_bytes);
	copy = copy_of_bytes(dst.address, src.address, dst.n_bytes);
	copy.n_repeats = COPY_LONG_REPEATS;
	peer_notify(daemon);

	peer_await(daemon);
	copy_queue(&copy);
	peer_notify(daemon);
	if (!copy_until_ready(&copy, daemon))
		fail("the daemon's copies did not finish while this process was busy");
}

static void queue_driver_copy(const struct copy *copy)
{
	must(driver.cuMemcpyDtoDAsync, copy->dst, copy->src, COPY_BYTES, NULL);
}

static void measure(const struct copy *copy, void (*queue)(const struct copy *copy),
                    const char *name)
{
	CUevent event = context_new_event();
	double samples_us[MAX_SAMPLES];
	size_t n_samples = 0;
	int64_t deadline_ms;

	must(driver.cuMemsetD8Async, copy->dst, 0, COPY_BYTES, NULL);
	context_finish("a fill");
	deadline_ms = now_ms() + SAMPLING_MS;
	do {
		int64_t start_ns = now_ns();

		queue(copy);
		must(driver.cuEventRecord, event, NULL);
		must(driver.cuEventSynchronize, event);
		samples_us[n_samples++] = microseconds_since(start_ns);
		usleep(PAUSE_US);
	} while (n_samples < MAX_SAMPLES && now_ms() < deadline_ms);

	must(driver.cuEventDestroy, event);
	pattern_expect(copy->dst, COPY_BYTES, 0, name);
	figure(quantile(samples_us, n_samples, 0.5), "us", "%s-median", name);
	figure(quantile(samples_us, n_samples, 1), "us", "%s-worst", name);
}

void probe_busy_client(void)
{
	struct peer *client = peer_start("client", keep_busy);
	struct buffer dst;
	struct buffer src;
	struct copy copy;

	context_start();
	copy_load_kernels();
	dst = buffer_new(WAY_IPC, COPY_BYTES);
	src = pattern_new_buffer(WAY_IPC, COPY_BYTES, 0);
	copy = copy_of_bytes(dst.address, src.address, COPY_BYTES);
	copy_queue(&copy);

	peer_await(client);
	measure(&copy, copy_queue, "idle-kernel");
	measure(&copy, queue_driver_copy, "idle-memcpy");

	peer_notify(client);
	peer_await(client);
	measure(&copy, copy_queue, "busy-kernel");
	measure(&copy, queue_driver_copy, "busy-memcpy");
	peer_notify(client);
	peer_join(client);

	buffer_free(&dst);
	buffer_free(&src);
	printf("timed copies of %s beside an idle process and a busy one\n",
	       text_size(COPY_BYTES).chars);
}
