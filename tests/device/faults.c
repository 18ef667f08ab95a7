/* What the CUDA device asks of the driver, and what it does when the driver fails. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/device/fixture.h"
#include "tests/standin/standin.h"

/* Every call whose failure must reach the caller, and which use of it fails. */
static const char *const calls[] = {
	"cuInit:1",
	"cuDeviceGetCount:1",
	"cuDeviceGet:2",
	"cuDeviceGetUuid:2",
	"cuDeviceGetName:1",
	"cuDeviceTotalMem:1",
	"cuDeviceGetAttribute:3",
	"cuMemGetAllocationGranularity:2",
	"cuDevicePrimaryCtxRetain:1",
	"cuCtxPushCurrent:1",
	"cuCtxPushCurrent:2",
	"cuModuleLoadData:1",
	"cuModuleGetFunction:7",
	"cuStreamCreate:1",
	"cuEventCreate:1",
	"cuEventCreate:2",
	"cuEventCreate:3",
	"cuMemCreate:1",
	"cuMemExportToShareableHandle:1",
	"cuMemAddressReserve:1",
	"cuMemMap:1",
	"cuMemSetAccess:1",
	"cuMemImportFromShareableHandle:1",
	"cuMemAddressReserve:2",
	"cuMemMap:2",
	"cuMemSetAccess:2",
	"cuMemAlloc:1",
	"cuMemAlloc:2",
	"cuIpcGetMemHandle:1",
	"cuMemHostAlloc:1",
	"cuMemsetD8Async:1",
	"cuMemcpyHtoDAsync:1",
	"cuMemcpyDtoDAsync:1",
	"cuMemcpyDtoHAsync:1",
	"cuLaunchKernel:1",
	"cuEventRecord:1",
	"cuEventRecord:2",
	"cuEventSynchronize:1",
	"cuEventSynchronize:2",
	"cuCtxRecordEvent:1",
};

static struct memory memories[3];

/* Check then fails any test whose process ends with something not given back. */
void runner_set_up(void)
{
	static const char *const others[] = { "CUDA_VISIBLE_DEVICES", "STANDIN_ORDER",
		                              "STANDIN_FAIL",         "STANDIN_STICKY",
		                              "STANDIN_PEER",         "STANDIN_MEMORY_MIB" };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		unsetenv(others[i]);
	setenv("STANDIN_LEAKS", "fail", 1);
}

static int count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	while (folder && readdir(folder))
		count++;
	ck_assert(folder && closedir(folder) == 0);
	return count;
}

static int use_every_operation(void)
{
	struct layout rows = { DTYPE_INT32, 2, 0, { 4, 4 }, { 4, 1 }, 0 };
	struct layout columns = { DTYPE_INT32, 2, 0, { 4, 4 }, { 1, 4 }, 0 };
	int32_t values[16] = { 0 };
	struct operand private = { NULL, (uintptr_t)values, &rows };
	struct operand first, second;

	if (fixture_try_probe() < 0 || ops->stream_new(gpu, &stream, &error) < 0 ||
	    ops->allocate(gpu, 2 * MIB, SHARING_VMM, &memories[0], &error) < 0 ||
	    ops->allocate(gpu, 2 * MIB, SHARING_IPC, &memories[1], &error) < 0 ||
	    ops->import(gpu, &memories[0].shared, false, &memories[2], &error) < 0)
		return -1;

	private.device = host;
	first = (struct operand){ gpu, memories[0].address, &rows };
	second = (struct operand){ gpu, memories[1].address, &rows };
	if (ops->commit(stream, first.base, 2 * MIB, &error) < 0 ||
	    fixture_copy(first, private) < 0 || fixture_copy(second, first) < 0 ||
	    fixture_copy(private, second) < 0)
		return -1;

	second.layout = &columns;
	return fixture_copy(first, second) < 0 ? -1 : ops->quiesce(gpu, &error);
}

static void release_memories(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++)
		if (memories[i].device)
			ops->release(&memories[i]);
}

TEST_LOOP(a_failed_call_is_named_and_leaks_nothing, ARRAY_SIZE(calls))
{
	int n_descriptors = count_descriptors();
	CUcontext current = NULL;
	char expected[64];

	setenv("STANDIN_FAIL", calls[_i], 1);
	snprintf(expected, sizeof(expected), "%.*s failed", (int)strcspn(calls[_i], ":"),
	         calls[_i]);
	ck_assert_msg(use_every_operation() < 0, "%s was not noticed", calls[_i]);
	ck_assert_contains(error.message, expected);
	ck_assert_contains(error.message, "CUDA_ERROR_UNKNOWN");

	release_memories();
	ck_assert(!gpu || !gpu->lost);
	ck_assert_int_eq(count_descriptors(), n_descriptors);
	cuCtxGetCurrent(&current);
	ck_assert_ptr_null(current);
}

TEST(a_failed_wait_leaves_nothing_running)
{
	struct memory memory;
	struct stream *other;

	setenv("STANDIN_FAIL", "cuEventRecord:1", 1);
	fixture_start();
	memory = fixture_allocate(1, SHARING_AUTO);
	ck_assert_done(ops->stream_new(gpu, &other, &error), error);
	ck_assert_done(ops->zero(other, memory.address, 64, &error), error);
	ck_assert_int_lt(ops->synchronise(other, &error), 0);
	ck_assert(fixture_holds(memory.address, 0, 64));
	ops->stream_free(other);
	ops->release(&memory);
}

TEST(a_sticky_error_marks_the_device_lost)
{
	setenv("STANDIN_STICKY", "cuLaunchKernel:1", 1);
	ck_assert_int_lt(use_every_operation(), 0);
	ck_assert_int_eq(error.code, ERROR_DEVICE);
	ck_assert_contains(error.message, "CUDA_ERROR_ILLEGAL_ADDRESS");
	ck_assert(gpu->lost);
	ck_assert_int_lt(ops->synchronise(stream, &error), 0);
	release_memories();
}

TEST(the_callers_context_stays_current)
{
	CUcontext current;
	CUcontext mine;

	ck_assert_int_eq(cuInit(0), CUDA_SUCCESS);
	ck_assert_int_eq(cuDevicePrimaryCtxRetain(&mine, 1), CUDA_SUCCESS);
	ck_assert_int_eq(cuCtxSetCurrent(mine), CUDA_SUCCESS);
	ck_assert_done(use_every_operation(), error);
	release_memories();
	ck_assert_int_eq(cuCtxGetCurrent(&current), CUDA_SUCCESS);
	ck_assert_ptr_eq(current, mine);
}

TEST(probing_makes_no_context_and_importing_loads_nothing)
{
	fixture_probe();
	ck_assert_uint_eq(standin_count("cuDevicePrimaryCtxRetain"), 0);

	memories[0] = fixture_allocate(1, SHARING_VMM);
	ck_assert_done(ops->import(gpu, &memories[0].shared, true, &memories[1], &error), error);
	ck_assert_uint_eq(standin_count("cuDevicePrimaryCtxRetain"), 1);
	ck_assert_uint_eq(standin_count("cuModuleLoadData"), 0);
	ck_assert_uint_eq(standin_count("cuMemHostAlloc"), 0);
	release_memories();
}

TEST(a_read_only_import_cannot_be_written)
{
	ck_assert_done(use_every_operation(), error);
	ck_assert_int_lt(ops->zero(stream, memories[2].address, 1, &error), 0);
	release_memories();
}

TEST(a_gpu_keeps_its_id_under_another_ordinal)
{
	setenv("CUDA_VISIBLE_DEVICES", "1,0", 1);
	fixture_probe();
	ck_assert_uint_eq(n_gpus, 2);
	ck_assert_int_eq(gpus[0]->id.bytes[15], '1');
	ck_assert_int_eq(gpus[1]->id.bytes[15], '0');
	ck_assert_int_eq(gpus[1]->ordinal, 1);
}

TEST(probing_says_when_there_is_no_gpu)
{
	setenv("CUDA_VISIBLE_DEVICES", "", 1);
	ck_assert_int_lt(fixture_try_probe(), 0);
	ck_assert_int_eq(error.code, ERROR_UNSUPPORTED);
	ck_assert_contains(error.message, "no GPU");
}

static void expect_fork_error(int r)
{
	ck_assert_int_lt(r, 0);
	ck_assert_int_eq(error.code, ERROR_UNSUPPORTED);
	ck_assert_contains(error.message, "fork");
	error = (struct error){ 0 };
}

static void use_inherited_gpu(int socket UNUSED)
{
	uint64_t n_entries = standin_count("cuCtxPushCurrent");
	struct memory_export export;
	struct memory memory;
	struct stream *other;

	expect_fork_error(fixture_try_probe());
	expect_fork_error(ops->allocate(gpu, 2 * MIB, SHARING_IPC, &memory, &error));
	expect_fork_error(ops->export(&memories[0], true, &export, &error));
	expect_fork_error(ops->import(gpu, &memories[0].shared, true, &memory, &error));
	expect_fork_error(ops->quiesce(gpu, &error));
	expect_fork_error(ops->stream_new(gpu, &other, &error));
	expect_fork_error(ops->zero(stream, memories[0].address, 1, &error));
	expect_fork_error(ops->synchronise(stream, &error));
	release_memories();
	ck_assert_uint_eq(standin_count("cuCtxPushCurrent"), n_entries);
	ck_assert_uint_eq(standin_count("cuMemUnmap"), 0);
}

TEST(a_forked_child_is_told_why_it_has_no_gpu)
{
	ck_assert_done(use_every_operation(), error);
	ck_assert_int_eq(peer_wait(peer_start(use_inherited_gpu)), 0);
	ck_assert(fixture_holds(memories[0].address, 0, 64));
	release_memories();
}

static void probe_in_vain(int socket UNUSED)
{
	expect_fork_error(fixture_try_probe());
}

TEST(fork_is_named_also_if_another_library_started_cuda)
{
	ck_assert_int_eq(cuInit(0), CUDA_SUCCESS);
	ck_assert_int_eq(peer_wait(peer_start(probe_in_vain)), 0);
}
