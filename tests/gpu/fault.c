/*
 * Linked into a daemon for tests, which on SIGUSR1 runs a kernel that writes to unmapped
 * addresses.
 */
#include <err.h>
#include <signal.h>

#include "src/base/thread.h"
#include "src/device/cuda/probe.h"

/* It shares the daemon's context. */
static void fault(void)
{
	struct layout narrow = {
		.dtype = DTYPE_INT8, .rank = 1, .shape = { 1024 }, .strides = { 1 }
	};
	struct layout wide = {
		.dtype = DTYPE_FLOAT32, .rank = 1, .shape = { 1024 }, .strides = { 1 }
	};
	static struct device *gpus[MAX_GPUS];
	static struct stream *stream;
	struct memory gone;
	struct error error;
	struct plan plan;
	size_t n_gpus;

	if (cuda_backend.probe(gpus, &n_gpus, &error) < 0 ||
	    gpus[0]->ops->stream_new(gpus[0], &stream, &error) < 0 ||
	    gpus[0]->ops->allocate(gpus[0], gpus[0]->granularity, SHARING_VMM, &gone, &error) < 0 ||
	    plan_copy(&(struct operand){ gpus[0], gone.address, &narrow },
	              &(struct operand){ gpus[0], gone.address + MIB, &wide }, &plan, &error) < 0)
		errx(1, "cannot prepare the fault: %s", error.message);

	gpus[0]->ops->release(&gone);
	if (gpus[0]->ops->copy(stream, &plan, &error) == 0 &&
	    gpus[0]->ops->synchronise(stream, &error) == 0)
		errx(1, "a write to unmapped addresses did not fault");
}

static void *await_signal(void *signals)
{
	int number;

	sigwait(signals, &number);
	fault();
	return NULL;
}

__attribute__((constructor)) static void install(void)
{
	static sigset_t signals;
	struct error error;
	pthread_t thread;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	if (thread_start("tcopy-fault", await_signal, &signals, &thread, &error) < 0)
		errx(1, "%s", error.message);
	pthread_detach(thread);
}
