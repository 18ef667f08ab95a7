/* What every driver call goes through: the lock, the counters, and failures on request. */
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tests/standin/capture.h"
#include "tests/standin/counts.h"

#define LEAK_EXIT_STATUS 70
#define EVERY_USE UINT64_MAX

/* A call, and which use of it is to fail. */
struct tally {
	char call[48];
	uint64_t n;
};

struct settings settings;
CUresult sticky_result;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
static struct tally failing, turning_sticky, hanging;
static bool initialised, forked;
static _Thread_local uint64_t n_calls_by_this_thread;

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
	char message[512];

	vsnprintf(message, sizeof(message), format, arguments);
	fprintf(stderr, "CUDA stand-in, process %d: %s\n", (int)getpid(), message);
}

void standin_abort(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
	abort();
}

void standin_fault(CUresult result, const char *format, ...)
{
	va_list arguments;

	if (sticky_result)
		return;

	sticky_result = result;
	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
}

void *standin_allocate(size_t n_bytes)
{
	void *bytes = calloc(1, n_bytes);

	if (!bytes)
		standin_abort("out of host memory");
	return bytes;
}

bool standin_is_forked(void)
{
	return forked;
}

void standin_lock(void)
{
	pthread_mutex_lock(&lock);
}

void standin_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void standin_sleep(void)
{
	pthread_cond_wait(&woken, &lock);
}

void standin_wake(void)
{
	pthread_cond_broadcast(&woken);
}

void standin_pause(uint64_t n_microseconds)
{
	struct timespec left = { (time_t)(n_microseconds / 1000000),
		                 (long)(n_microseconds % 1000000 * 1000) };

	if (n_microseconds == 0)
		return;
	pthread_mutex_unlock(&lock);
	while (nanosleep(&left, &left) < 0 && errno == EINTR)
		;
	pthread_mutex_lock(&lock);
}

/* Ignores a version at the end of @function. */
static struct count *count_call(const char *function)
{
	struct count *count = count_find("calls");
	char call[sizeof(count->name)];

	count_set(count, count->n + 1);
	n_calls_by_this_thread++;

	snprintf(call, sizeof(call), "%.*s", (int)strcspn(function, "_"), function);
	count = count_find(call);
	count_set(count, count->n + 1);
	return count;
}

uint64_t standin_count(const char *call)
{
	uint64_t n;

	if (strcmp(call, "calls_by_this_thread") == 0)
		return n_calls_by_this_thread;
	pthread_mutex_lock(&lock);
	n = count_find(call)->n;
	pthread_mutex_unlock(&lock);
	return n;
}

static uint64_t parse_number(const char *variable, const char *digits)
{
	if (!digits[0] || digits[strspn(digits, "0123456789")])
		standin_abort("%s needs a number, not '%s'", variable, digits);
	return strtoull(digits, NULL, 10);
}

static const char *read_string(const char *variable, const char *fallback)
{
	const char *value = getenv(variable);

	return value && value[0] ? value : fallback;
}

static uint64_t read_number(const char *variable, const char *fallback)
{
	return parse_number(variable, read_string(variable, fallback));
}

/* The place of the variable's value among @choices, which end in NULL. */
static unsigned read_choice(const char *variable, const char *fallback, const char *const *choices)
{
	const char *value = read_string(variable, fallback);

	for (unsigned i = 0; choices[i]; i++)
		if (strcmp(value, choices[i]) == 0)
			return i;
	standin_abort("%s cannot be '%s'", variable, value);
}

static struct tally read_tally(const char *variable)
{
	const char *value = read_string(variable, ":0");
	const char *colon = strchr(value, ':');
	struct tally tally;

	if (!colon)
		standin_abort("%s must look like cuMemAlloc:1, not '%s'", variable, value);
	snprintf(tally.call, sizeof(tally.call), "%.*s", (int)(colon - value), value);
	tally.n = strcmp(colon + 1, "*") == 0 ? EVERY_USE : parse_number(variable, colon + 1);
	return tally;
}

static void read_settings(void)
{
	static const char *const orders[] = { "eager", "late", "random", NULL };
	static const char *const leaks[] = { "report", "fail", NULL };
	static const char *const zeros[] = { "none", "vmm", "ipc", "all", NULL };
	static const char *const bits[] = { "0", "1", NULL };

	settings = (struct settings){
		.order = (enum order)read_choice("STANDIN_ORDER", "late", orders),
		.seed = read_number("STANDIN_SEED", "1"),
		.generation = read_number("STANDIN_GENERATION", "90"),
		.memory_bytes = read_number("STANDIN_MEMORY_MIB", "8192") * MIB,
		.context_ms = read_number("STANDIN_CONTEXT_MS", "0"),
		.context_bytes = read_number("STANDIN_CONTEXT_MIB", "0") * MIB,
		.peer_access = read_choice("STANDIN_PEER", "1", bits),
		.rdma = read_choice("STANDIN_RDMA", "1", bits),
		.leaks_fail = read_choice("STANDIN_LEAKS", "report", leaks),
	};
	snprintf(settings.taken_path, PATH_MAX, "%s", read_string("STANDIN_TAKEN", ""));
	snprintf(settings.context_log_path, PATH_MAX, "%s", read_string("STANDIN_CONTEXT_LOG", ""));
	failing = read_tally("STANDIN_FAIL");
	turning_sticky = read_tally("STANDIN_STICKY");
	hanging = read_tally("STANDIN_HANG");
	counts_publish(read_string("STANDIN_COUNTS", NULL));
	/* The imports act on it. A misspelt fault must not pass for a healthy driver. */
	read_choice("STANDIN_ZEROS", "none", zeros);
}

static bool is_due(const struct tally *wanted, const struct count *count)
{
	return (wanted->n == count->n || wanted->n == EVERY_USE) &&
	       strcmp(wanted->call, count->name) == 0;
}

/* Only the calling thread is lost. */
static _Noreturn void hang(void)
{
	pthread_mutex_unlock(&lock);
	for (;;)
		pause();
}

CUresult call_begin(const char *function, enum needs needs)
{
	struct count *count;

	pthread_mutex_lock(&lock);
	count = count_call(function);

	if (!initialised && strcmp(function, "cuInit") == 0)
		read_settings();
	if (is_due(&hanging, count))
		hang();
	if (is_due(&failing, count))
		return CUDA_ERROR_UNKNOWN;
	if (is_due(&turning_sticky, count)) {
		standin_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s turns sticky, as asked", count->name);
		return sticky_result;
	}

	if (needs == NEEDS_NOTHING)
		return CUDA_SUCCESS;
	if (!initialised || forked)
		return CUDA_ERROR_NOT_INITIALIZED;
	if (needs == NEEDS_INIT)
		return CUDA_SUCCESS;
	if (!context_current())
		return CUDA_ERROR_INVALID_CONTEXT;
	if (!context_current()->n_retained)
		return CUDA_ERROR_CONTEXT_IS_DESTROYED;
	if (sticky_result || needs == NEEDS_CONTEXT)
		return sticky_result;
	return captures_admit_unsafe_call();
}

void call_end(const CUresult *admitted)
{
	if (*admitted == CUDA_SUCCESS && !forked)
		streams_make_progress();
	pthread_mutex_unlock(&lock);
}

/* Another thread may have held the lock at the fork, and does not exist here. */
static void note_fork(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	forked = true;
	counts_disown();
}

CUresult cuInit(unsigned Flags)
{
	DRIVER_CALL(NEEDS_NOTHING);

	if (Flags)
		return CUDA_ERROR_INVALID_VALUE;
	if (initialised)
		return forked ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
	if (gpus_choose() == 0)
		return CUDA_ERROR_NO_DEVICE;

	pthread_atfork(NULL, NULL, note_fork);
	initialised = true;
	return CUDA_SUCCESS;
}

/* After a fatal error nothing can be given back, and a forked child holds nothing. */
__attribute__((destructor)) static void check_for_leaks(void)
{
	bool leaked;

	pthread_mutex_lock(&lock);
	leaked = !forked && !sticky_result && objects_report_leaks();
	pthread_mutex_unlock(&lock);

	if (leaked && settings.leaks_fail) {
		fflush(NULL);
		_exit(LEAK_EXIT_STATUS);
	}
}

CUresult cuDriverGetVersion(int *driverVersion)
{
	DRIVER_CALL(NEEDS_NOTHING);

	*driverVersion = CUDA_VERSION;
	return CUDA_SUCCESS;
}

/* The errors that the stand-in can return. */
#define RESULTS(X)                                                             \
	X(CAPTURED_EVENT, "the event was last recorded in a capturing stream") \
	X(CONTEXT_IS_DESTROYED, "context is destroyed")                        \
	X(ILLEGAL_ADDRESS, "an illegal memory access was encountered")         \
	X(ILLEGAL_STATE, "the operation cannot be done in this state")         \
	X(HOST_MEMORY_ALREADY_REGISTERED, "host memory is already registered") \
	X(HOST_MEMORY_NOT_REGISTERED, "host memory is not registered")         \
	X(INVALID_CONTEXT, "invalid device context")                           \
	X(INVALID_DEVICE, "invalid device ordinal")                            \
	X(INVALID_HANDLE, "invalid resource handle")                           \
	X(INVALID_IMAGE, "device kernel image is invalid")                     \
	X(INVALID_VALUE, "invalid argument")                                   \
	X(MISALIGNED_ADDRESS, "misaligned address")                            \
	X(NO_DEVICE, "no CUDA-capable device is detected")                     \
	X(NOT_FOUND, "named symbol not found")                                 \
	X(NOT_INITIALIZED, "initialization error")                             \
	X(NOT_READY, "device not ready")                                       \
	X(NOT_SUPPORTED, "operation not supported")                            \
	X(OPERATING_SYSTEM, "OS call failed")                                  \
	X(OUT_OF_MEMORY, "out of memory")                                      \
	X(PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled")       \
	X(PEER_ACCESS_UNSUPPORTED, "peer access is not supported")             \
	X(STREAM_CAPTURE_IMPLICIT, "the legacy stream would join a capture")   \
	X(STREAM_CAPTURE_INVALIDATED, "an earlier error ended the capture")    \
	X(STREAM_CAPTURE_UNSUPPORTED, "not permitted when a stream captures")  \
	X(STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture")     \
	X(UNKNOWN, "unknown error")

static CUresult describe(CUresult result, bool by_name, const char **text)
{
#define X(name, meaning) { CUDA_ERROR_##name, "CUDA_ERROR_" #name, meaning },
	static const struct {
		CUresult result;
		const char *name, *meaning;
	} results[] = { { CUDA_SUCCESS, "CUDA_SUCCESS", "no error" }, RESULTS(X) };
#undef X

	*text = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		if (results[i].result == result)
			*text = by_name ? results[i].name : results[i].meaning;
	return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
	DRIVER_CALL(NEEDS_NOTHING);

	return describe(error, true, pStr);
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
	DRIVER_CALL(NEEDS_NOTHING);

	return describe(error, false, pStr);
}
