#include "src/device/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include "src/base/patience.h"
#include "src/base/spin.h"

#define STRING(name) #name
#define MIN_POLL_US 10
#define MAX_POLL_US 2000
#define FORK_ADVICE "fork before any use of a GPU, or start the child with exec or spawn"

struct driver driver;
atomic_bool driver_absent;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static struct error load_error;
static atomic_bool started;
static bool forked;

static _Thread_local unsigned n_entered;
static _Thread_local CUstreamCaptureMode programs_mode; /* while n_entered is not 0 */

static void note_fork(void)
{
	forked = started;
}

/* This early, so that it runs before any other handler that may give GPU memory back. */
__attribute__((constructor)) static void watch_for_fork(void)
{
	pthread_atfork(NULL, NULL, note_fork);
}

static void *find_call(void *library, const char *name)
{
	void *call = dlsym(library, name);

	if (!call)
		error_format(&load_error, ERROR_UNSUPPORTED,
		             "the NVIDIA driver has no %s: update it to one for CUDA %s or later",
		             name, driver_version_text(DRIVER_MIN_VERSION).chars);
	return call;
}

static void load(void)
{
	void *library = dlopen(DRIVER_LIBRARY, RTLD_NOW | RTLD_LOCAL);

	if (!library) {
		driver_absent = true;
		error_format(&load_error, ERROR_UNSUPPORTED, "there is no NVIDIA driver: %s",
		             dlerror());
		return;
	}

#define X(name) driver.name = find_call(library, STRING(name));
	DRIVER_CALLS(X)
#undef X
	driver.cuCtxRecordEvent = dlsym(library, "cuCtxRecordEvent");
	if (load_error.code)
		return;

	if (driver.cuDriverGetVersion(&driver.version) != CUDA_SUCCESS ||
	    driver.version < DRIVER_MIN_VERSION)
		error_format(&load_error, ERROR_UNSUPPORTED,
		             "the NVIDIA driver is for CUDA %s: update it to one for %s or later",
		             driver_version_text(driver.version).chars,
		             driver_version_text(DRIVER_MIN_VERSION).chars);
}

static int explain_init_failure(CUresult result, struct error *error)
{
	struct text cause = driver_result_text(result);

	switch (result) {
	case CUDA_ERROR_NO_DEVICE:
		driver_absent = true;
		return error_set(
			error, ERROR_UNSUPPORTED,
			"there is no GPU, or CUDA_VISIBLE_DEVICES hides it: cuInit says %s",
			cause.chars);
	case CUDA_ERROR_NOT_INITIALIZED:
		/* What a child gets when another library started CUDA in its parent. */
		return error_set(error, ERROR_UNSUPPORTED,
		                 "cuInit failed: %s, as it does in a child forked after CUDA "
		                 "started: " FORK_ADVICE,
		                 cause.chars);
	default:
		return error_set(error, ERROR_UNSUPPORTED, "cuInit failed: %s", cause.chars);
	}
}

int driver_start(struct error *error)
{
	CUresult result;

	if (driver_check_not_forked(error) < 0)
		return -1;

	pthread_once(&load_once, load);
	if (load_error.code) {
		*error = load_error;
		return -1;
	}

	result = driver.cuInit(0);
	if (result != CUDA_SUCCESS)
		return explain_init_failure(result, error);

	started = true;
	return 0;
}

/* The exchange fails only for a mode that does not exist. */
CUresult driver_enter(CUcontext context)
{
	CUresult result = driver.cuCtxPushCurrent(context);

	if (result == CUDA_SUCCESS && n_entered++ == 0) {
		programs_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
		driver.cuThreadExchangeStreamCaptureMode(&programs_mode);
	}
	return result;
}

void driver_leave(void)
{
	CUcontext context;

	if (--n_entered == 0)
		driver.cuThreadExchangeStreamCaptureMode(&programs_mode);
	driver.cuCtxPopCurrent(&context);
}

bool driver_is_capturing(CUstream stream)
{
	CUstreamCaptureStatus status;
	CUresult result = driver.cuStreamIsCapturing(stream, &status);

	return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
	       (result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE);
}

int driver_check_not_capturing(CUstream stream, struct error *error)
{
	if (driver_is_capturing(stream))
		return error_set(error, ERROR_CONFLICT,
		                 "the stream is capturing a CUDA graph, which cannot hold tcopy's "
		                 "work: do this before or after the capture");
	return 0;
}

/* The driver's own wait cannot be ended, so it serves only a caller that would never give up. */
int driver_await(CUcontext context, CUevent event, CUresult *result, struct error *error)
{
	struct waiting waiting = waiting_begin(0);
	int64_t start_ns = now_ns();

	while ((*result = driver_enter(context)) == CUDA_SUCCESS) {
		/* Sleeping for a fraction of the time so far makes the wait only so much longer. */
		int64_t pause_us = MIN(MAX((now_ns() - start_ns) / 16000, MIN_POLL_US),
		                       MAX_POLL_US);

		*result = waiting.wake_ms == NO_DEADLINE ? driver.cuEventSynchronize(event)
		                                         : driver.cuEventQuery(event);
		driver_leave();
		if (*result != CUDA_ERROR_NOT_READY)
			break;
		/* A small copy is done sooner than the shortest sleep. */
		if (now_ns() - start_ns < SPIN_NS)
			continue;
		if (waiting_pause(&waiting, pause_us, error) < 0)
			return error_prefix(error, "the GPU is still at this process's work");
	}
	return 0;
}

bool driver_is_forked(void)
{
	return forked;
}

int driver_check_not_forked(struct error *error)
{
	if (forked)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "CUDA cannot be used in a child forked after CUDA "
		                 "started: " FORK_ADVICE);
	return 0;
}

struct text driver_result_text(CUresult result)
{
	struct text text = { "" };
	const char *meaning;
	const char *name;

	if (driver.cuGetErrorString(result, &meaning) == CUDA_SUCCESS &&
	    driver.cuGetErrorName(result, &name) == CUDA_SUCCESS)
		text_append(&text, "%s (%s)", meaning, name);
	else
		text_append(&text, "CUDA error %d", (int)result);
	return text;
}

struct text driver_version_text(int version)
{
	struct text text = { "" };

	text_append(&text, "%d.%d", version / 1000, version % 1000 / 10);
	return text;
}
