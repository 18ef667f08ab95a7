/* That the stand-in keeps the rules of stream capture. */
#include <pthread.h>

#include "tests/device/direct.h"

#define GLOBAL CU_STREAM_CAPTURE_MODE_GLOBAL
#define THREAD_LOCAL CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
#define RELAXED CU_STREAM_CAPTURE_MODE_RELAXED
#define UNSUPPORTED CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED

static const CUstreamCaptureMode modes[] = { GLOBAL, THREAD_LOCAL, RELAXED };

static CUdeviceptr address;
static CUstream capturing, idle;
static CUevent event;

static void set_up(unsigned stream_flags)
{
	address = enter_and_allocate();
	ck_assert_cuda(cuStreamCreate(&capturing, stream_flags));
	ck_assert_cuda(cuStreamCreate(&idle, CU_STREAM_NON_BLOCKING));
	ck_assert_cuda(cuEventCreate(&event, 0));
}

static void begin(CUstreamCaptureMode mode, unsigned stream_flags)
{
	set_up(stream_flags);
	ck_assert_cuda(cuStreamBeginCapture(capturing, mode));
}

static void tear_down(void)
{
	ck_assert_cuda(cuCtxSynchronize());
	ck_assert_cuda(cuEventDestroy(event));
	ck_assert_cuda(cuStreamDestroy(idle));
	ck_assert_cuda(cuStreamDestroy(capturing));
	ck_assert_cuda(cuMemFree(address));
}

static CUstreamCaptureStatus status_of(CUstream queue)
{
	CUstreamCaptureStatus status;

	ck_assert_cuda(cuStreamIsCapturing(queue, &status));
	return status;
}

static void end(bool is_valid)
{
	CUresult result = is_valid ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
	CUgraph graph;

	ck_assert_int_eq(status_of(capturing), is_valid ? CU_STREAM_CAPTURE_STATUS_ACTIVE
	                                                : CU_STREAM_CAPTURE_STATUS_INVALIDATED);
	ck_assert_int_eq(cuMemsetD8Async(address, 7, 1, capturing), result);
	ck_assert_int_eq(cuStreamEndCapture(capturing, &graph), result);
	ck_assert_int_eq(graph != NULL, is_valid);
	ck_assert_int_eq(status_of(capturing), CU_STREAM_CAPTURE_STATUS_NONE);
	if (graph)
		ck_assert_cuda(cuGraphDestroy(graph));
	tear_down();
}

/* A call, made by a thread in a mode. */
struct attempt {
	CUresult (*call)(void);
	CUstreamCaptureMode mode;
	CUresult result;
};

static void *make_attempt(void *argument)
{
	struct attempt *attempt = argument;
	CUstreamCaptureMode mode = attempt->mode;

	ck_assert_cuda(cuThreadExchangeStreamCaptureMode(&mode));
	ck_assert_int_eq(mode, GLOBAL);
	enter(0);
	attempt->result = attempt->call();
	ck_assert_cuda(cuThreadExchangeStreamCaptureMode(&mode));
	ck_assert_int_eq(mode, attempt->mode);
	return NULL;
}

static CUresult call_in(CUresult (*call)(void), CUstreamCaptureMode mode, bool another_thread)
{
	struct attempt attempt = { .call = call, .mode = mode };
	pthread_t thread;

	if (!another_thread) {
		make_attempt(&attempt);
		return attempt.result;
	}
	ck_assert_int_eq(pthread_create(&thread, NULL, make_attempt, &attempt), 0);
	pthread_join(thread, NULL);
	return attempt.result;
}

static CUgraphExec end_and_instantiate(void)
{
	CUgraphExec executable;
	CUgraph graph;

	ck_assert_cuda(cuStreamEndCapture(capturing, &graph));
	ck_assert_cuda(cuGraphInstantiate(&executable, graph, 0));
	ck_assert_cuda(cuGraphDestroy(graph));
	return executable;
}

TEST_LOOP(captured_work_runs_at_each_launch_and_not_before, ARRAY_SIZE(modes))
{
	CUgraphExec executable;

	setenv("STANDIN_ORDER", "eager", 1);
	begin(modes[_i], CU_STREAM_NON_BLOCKING);
	ck_assert_cuda(cuMemcpyDtoDAsync(address + 1, address, 1, capturing));
	ck_assert_cuda(cuMemsetD8Async(address, 0, 1, capturing));
	executable = end_and_instantiate();
	ck_assert_uint_eq(first_byte(address), POISON);

	for (uint8_t value = 1; value < 4; value++) {
		ck_assert_cuda(cuMemsetD8Async(address, value, 1, idle));
		ck_assert_cuda(cuGraphLaunch(executable, idle));
		ck_assert_uint_eq(first_byte(address + 1), value);
		ck_assert_uint_eq(first_byte(address), 0);
	}
	ck_assert_cuda(cuGraphExecDestroy(executable));
	ck_assert_int_eq(cuGraphLaunch(executable, idle), CUDA_ERROR_INVALID_VALUE);
	tear_down();
}

TEST(a_launch_follows_the_last_one_on_any_stream)
{
	CUgraphExec executable;

	begin(GLOBAL, CU_STREAM_NON_BLOCKING);
	ck_assert_cuda(cuMemcpyDtoDAsync(address + 1, address, 1, capturing));
	executable = end_and_instantiate();
	ck_assert_cuda(cuMemsetD8Async(address, 7, 1, idle));
	ck_assert_cuda(cuGraphLaunch(executable, idle));
	ck_assert_cuda(cuGraphLaunch(executable, capturing));
	ck_assert_cuda(cuGraphExecDestroy(executable));
	ck_assert_cuda(cuStreamSynchronize(capturing));
	ck_assert_uint_eq(first_byte(address + 1), 7);
	tear_down();
}

TEST(a_graph_on_freed_memory_is_fatal)
{
	CUgraphExec executable;

	begin(GLOBAL, CU_STREAM_NON_BLOCKING);
	ck_assert_cuda(cuMemsetD8Async(address, 7, 1, capturing));
	executable = end_and_instantiate();
	ck_assert_cuda(cuMemFree(address));
	ck_assert_cuda(cuGraphLaunch(executable, idle));
	ck_assert_int_eq(cuStreamSynchronize(idle), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static CUresult record_the_context(void)
{
	return cuCtxRecordEvent(enter(0), event);
}

static CUresult wait_for_the_capturing_stream(void)
{
	return cuStreamSynchronize(capturing);
}

TEST_LOOP(no_mode_or_thread_may_wait_for_captured_work, 18)
{
	static CUresult (*const calls[])(void) = { cuCtxSynchronize, record_the_context,
		                                   wait_for_the_capturing_stream };

	begin(modes[_i % 3], CU_STREAM_NON_BLOCKING);
	ck_assert_int_eq(call_in(calls[_i / 3 % 3], RELAXED, _i / 9), UNSUPPORTED);
	end(false);
}

TEST(another_gpus_context_may_be_waited_for)
{
	enter(1);
	begin(GLOBAL, CU_STREAM_NON_BLOCKING);
	enter(1);
	ck_assert_cuda(cuCtxSynchronize());
	enter(0);
	end(true);
}

static CUresult wait_for_the_idle_stream(void)
{
	return cuStreamSynchronize(idle);
}

TEST_LOOP(the_two_modes_decide_who_may_make_an_unsafe_call, 18)
{
	/* By thread, by the capture's mode, and by the caller's. */
	static const bool forbidden[2][3][3] = {
		{ { true, true, false }, { true, true, false }, { false, false, false } },
		{ { true, false, false }, { false, false, false }, { false, false, false } },
	};
	bool is_forbidden = forbidden[_i / 9][_i / 3 % 3][_i % 3];

	begin(modes[_i / 3 % 3], CU_STREAM_NON_BLOCKING);
	ck_assert_int_eq(call_in(wait_for_the_idle_stream, modes[_i % 3], _i / 9),
	                 is_forbidden ? UNSUPPORTED : CUDA_SUCCESS);
	end(!is_forbidden);
}

#define ck_assert_unsafe(call)                                                      \
	do {                                                                        \
		ck_assert_cuda(cuStreamBeginCapture(capturing, GLOBAL));            \
		ck_assert_int_eq(call, UNSUPPORTED);                                \
		ck_assert_int_eq(cuStreamEndCapture(capturing, &(CUgraph){ NULL }), \
		                 CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);            \
	} while (0)

TEST(unsafe_calls_fail_and_invalidate)
{
	CUmemGenericAllocationHandle handle;
	CUdeviceptr mapped, other;
	char bytes[64] = "";
	void *pinned;

	set_up(CU_STREAM_NON_BLOCKING);
	ck_assert_cuda(cuMemCreate(&handle, 2 * MIB, &vmm_properties, 0));
	mapped = map_handle(handle);

	ck_assert_unsafe(cuMemAlloc(&other, 1));
	ck_assert_unsafe(cuMemFree(address));
	ck_assert_unsafe(cuMemCreate(&handle, 2 * MIB, &vmm_properties, 0));
	ck_assert_unsafe(cuMemUnmap(mapped, 2 * MIB));
	ck_assert_unsafe(cuIpcOpenMemHandle(&other, (CUipcMemHandle){ "" }, 0));
	ck_assert_unsafe(cuIpcCloseMemHandle(address));
	ck_assert_unsafe(cuMemHostAlloc(&pinned, 1, 0));
	ck_assert_unsafe(cuMemHostRegister(bytes, sizeof(bytes), 0));
	ck_assert_unsafe(cuModuleLoadData(&(CUmodule){ NULL }, cuda_fatbin));
	ck_assert_unsafe(cuDevicePrimaryCtxRetain(&(CUcontext){ NULL }, 1));
	ck_assert_unsafe(cuEventSynchronize(event));
	ck_assert_unsafe(cuMemcpyHtoD(address, bytes, 1));
	ck_assert_unsafe(cuMemcpyDtoH(bytes, address, 1));
	ck_assert_unsafe(cuMemcpyDtoHAsync(bytes, address, 1, idle));
	ck_assert_unsafe(cuStreamDestroy(capturing));

	unmap_and_free(mapped);
	tear_down();
}

TEST(other_streams_take_work_during_a_capture)
{
	begin(GLOBAL, CU_STREAM_NON_BLOCKING);
	ck_assert_cuda(cuMemsetD8Async(address, 1, 1, idle));
	ck_assert_cuda(cuMemsetD8Async(address, 1, 1, CU_STREAM_LEGACY));
	ck_assert_cuda(cuEventRecord(event, idle));
	ck_assert_int_eq(status_of(CU_STREAM_LEGACY), CU_STREAM_CAPTURE_STATUS_NONE);
	end(true);
}

TEST(a_captured_event_cannot_be_waited_for_until_it_is_recorded_again)
{
	begin(RELAXED, CU_STREAM_NON_BLOCKING);
	ck_assert_cuda(cuEventRecord(event, capturing));
	ck_assert_int_eq(cuEventSynchronize(event), CUDA_ERROR_CAPTURED_EVENT);
	ck_assert_cuda(cuEventRecord(event, idle));
	ck_assert_cuda(cuEventSynchronize(event));
	end(false);
}

TEST_LOOP(the_legacy_stream_is_unusable_beside_a_blocking_capture, 4)
{
	CUstreamCaptureStatus status;
	CUresult result;

	begin(RELAXED, 0);
	if (_i == 0)
		result = cuStreamIsCapturing(CU_STREAM_LEGACY, &status);
	else if (_i == 1)
		result = cuMemsetD8(address, 0, 1);
	else if (_i == 2)
		result = cuEventRecord(event, NULL);
	else
		result = cuStreamSynchronize(CU_STREAM_LEGACY);
	ck_assert_int_eq(result, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	end(_i == 0);
}

static CUresult end_the_capture(void)
{
	CUgraph graph;
	CUresult result = cuStreamEndCapture(capturing, &graph);

	return graph ? cuGraphDestroy(graph) : result;
}

TEST(a_capture_begins_once_and_ends_in_its_thread_unless_it_is_relaxed)
{
	begin(RELAXED, CU_STREAM_NON_BLOCKING);
	ck_assert_int_eq(cuStreamBeginCapture(capturing, RELAXED), CUDA_ERROR_ILLEGAL_STATE);
	ck_assert_int_eq(cuStreamBeginCapture(CU_STREAM_LEGACY, RELAXED), UNSUPPORTED);
	ck_assert_cuda(call_in(end_the_capture, GLOBAL, true));
	ck_assert_int_eq(end_the_capture(), CUDA_ERROR_ILLEGAL_STATE);

	ck_assert_cuda(cuStreamBeginCapture(capturing, THREAD_LOCAL));
	ck_assert_int_eq(call_in(end_the_capture, GLOBAL, true),
	                 CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
	end(false);
}
