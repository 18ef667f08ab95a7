/*
 * Transfers, fills and launches. Addresses are checked when work is queued, where a real driver
 * can, and again when it runs, by which time the memory may be gone.
 */
#include <inttypes.h>
#include <string.h>

#include "tests/standin/capture.h"
#include "tests/standin/kernels.h"
#include "tests/standin/range.h"

#define FATBIN_MAGIC 0xba55ed50

struct transfer {
	struct work work;
	uint64_t dst, src;
	size_t n_bytes;
	bool to_pageable, from_pageable;
	char snapshot[]; /* of a pageable source, which its owner may reuse at once */
};

struct fill {
	struct work work;
	uint64_t address;
	size_t n_bytes;
	unsigned char value;
};

struct CUfunc_st {
	struct CUmod_st *module;
};

struct CUmod_st {
	struct object object;
	struct CUfunc_st functions[CPU_KERNEL_COUNT];
};

struct kernel_work {
	struct work work;
	struct cpu_launch launch;
};

static void run_transfer(struct work *work)
{
	struct transfer *transfer = CONTAINER_OF(work, struct transfer, work);
	size_t n_bytes = transfer->n_bytes;
	char *dst = transfer->to_pageable
	                    ? (char *)(uintptr_t)transfer->dst
	                    : range_reach_bytes(work->context, transfer->dst, n_bytes, true);
	char *src = transfer->from_pageable
	                    ? transfer->snapshot
	                    : range_reach_bytes(work->context, transfer->src, n_bytes, false);

	if (dst && src)
		memcpy(dst, src, n_bytes);
}

enum side {
	HOST,
	DEVICE,
};

static bool is_pageable(enum side side, uint64_t address)
{
	return side == HOST && address && !range_overlapping(address, 1);
}

static bool is_valid(enum side side, uint64_t address, size_t n_bytes, bool writing)
{
	struct range *range = range_accessible(context_current(), address, n_bytes, writing);

	return range ? side == DEVICE || !range->block : is_pageable(side, address);
}

/* A transfer that may make its caller wait is neither captured nor safe beside a capture. */
static CUresult admit_waiting_transfer(CUstream stream)
{
	CUresult result = stream_is_usable(stream) ? captures_admit_uncapturable(stream)
	                                           : CUDA_ERROR_INVALID_HANDLE;

	return result == CUDA_SUCCESS ? captures_admit_unsafe_call() : result;
}

/*
 * A real driver returns from a transfer to pageable memory when it is over, but from one out of
 * pageable memory as soon as it has its own copy, even if the call is a @synchronous one.
 */
static CUresult queue_transfer(enum side to, uint64_t dst, enum side from, uint64_t src,
                               size_t n_bytes, CUstream stream, bool synchronous)
{
	bool from_pageable = is_pageable(from, src);
	bool to_pageable = is_pageable(to, dst);
	size_t n_work_bytes = sizeof(struct transfer) + (from_pageable ? n_bytes : 0);
	CUresult result = CUDA_SUCCESS;
	struct transfer *transfer;

	if (n_bytes == 0)
		return CUDA_SUCCESS;
	if (!is_valid(to, dst, n_bytes, true) || !is_valid(from, src, n_bytes, false))
		return CUDA_ERROR_INVALID_VALUE;
	if (dst < src + n_bytes && src < dst + n_bytes)
		standin_abort("a transfer from %#" PRIx64 " to %#" PRIx64 " overlaps itself", src,
		              dst);
	if (synchronous || to_pageable || from_pageable)
		result = admit_waiting_transfer(stream);
	if (result != CUDA_SUCCESS)
		return result;

	transfer = standin_allocate(n_work_bytes);
	*transfer = (struct transfer){
		.work = { .n_bytes = n_work_bytes, .run = run_transfer, .addresses = { dst, src } },
		.dst = dst,
		.src = src,
		.n_bytes = n_bytes,
		.to_pageable = to_pageable,
		.from_pageable = from_pageable,
	};
	if (from_pageable)
		memcpy(transfer->snapshot, (const void *)(uintptr_t)src, n_bytes);

	result = stream_queue(stream, &transfer->work);
	if (result == CUDA_SUCCESS && (to_pageable || (synchronous && !from_pageable)))
		result = stream_finish(stream);
	return result;
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	return queue_transfer(DEVICE, dstDevice, HOST, (uintptr_t)srcHost, ByteCount, NULL, true);
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	return queue_transfer(HOST, (uintptr_t)dstHost, DEVICE, srcDevice, ByteCount, NULL, true);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	return queue_transfer(DEVICE, dstDevice, HOST, (uintptr_t)srcHost, ByteCount, hStream,
	                      false);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	return queue_transfer(HOST, (uintptr_t)dstHost, DEVICE, srcDevice, ByteCount, hStream,
	                      false);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	return queue_transfer(DEVICE, dstDevice, DEVICE, srcDevice, ByteCount, hStream, false);
}

static void run_fill(struct work *work)
{
	struct fill *fill = CONTAINER_OF(work, struct fill, work);
	struct range *range = range_reach(work->context, fill->address, fill->n_bytes, true);

	if (range && range->block)
		block_fill(range->block, fill->address - range->address, fill->value,
		           fill->n_bytes);
	else if (range)
		memset(range_bytes(range, fill->address), fill->value, fill->n_bytes);
}

static CUresult queue_fill(uint64_t address, unsigned char value, size_t n_bytes, CUstream stream)
{
	struct fill *fill;

	if (n_bytes == 0)
		return CUDA_SUCCESS;
	if (!is_valid(DEVICE, address, n_bytes, true))
		return CUDA_ERROR_INVALID_VALUE;

	fill = standin_allocate(sizeof(*fill));
	*fill = (struct fill){
		.work = { .n_bytes = sizeof(*fill), .run = run_fill, .addresses = { address } },
		.address = address,
		.n_bytes = n_bytes,
		.value = value,
	};
	return stream_queue(stream, &fill->work);
}

/* Despite its name, this does not wait either. */
CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	return queue_fill(dstDevice, uc, N, NULL);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	return queue_fill(dstDevice, uc, N, hStream);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);

	if ((uintptr_t)image % 8 != 0 || *(const uint32_t *)image != FATBIN_MAGIC)
		return CUDA_ERROR_INVALID_IMAGE;
	*module = object_new(OBJECT_MODULE, sizeof(**module));
	return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);

	if (!object_is(hmod, OBJECT_MODULE))
		return CUDA_ERROR_INVALID_HANDLE;
	object_free(hmod);
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	int kernel = cpu_kernel_find(name);

	if (!object_is(hmod, OBJECT_MODULE))
		return CUDA_ERROR_INVALID_HANDLE;
	if (kernel < 0)
		return CUDA_ERROR_NOT_FOUND;

	hmod->functions[kernel].module = hmod;
	*hfunc = &hmod->functions[kernel];
	return CUDA_SUCCESS;
}

static bool open_window(void *gpu, uint64_t address, size_t n_bytes, bool writing,
                        struct cpu_window *window)
{
	struct range *range;

	if (address % n_bytes != 0) {
		standin_fault(CUDA_ERROR_MISALIGNED_ADDRESS,
		              "misaligned access of %zu bytes at %#" PRIx64, n_bytes, address);
		return false;
	}

	range = range_reach(gpu, address, n_bytes, writing);
	if (range)
		*window = (struct cpu_window){ range->address, range->address + range->n_bytes,
			                       range_bytes(range, range->address) };
	return range != NULL;
}

static void run_kernel(struct work *work)
{
	if (!cpu_kernel_run(&CONTAINER_OF(work, struct kernel_work, work)->launch, open_window,
	                    work->context))
		standin_abort("a kernel's threads do not all meet at most one barrier");
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct kernel_work *kernel;

	if (!f || !object_is(f->module, OBJECT_MODULE) ||
	    f->module->object.context != context_current())
		return CUDA_ERROR_INVALID_HANDLE;
	if (gridDimX == 0 || gridDimX > INT32_MAX || blockDimX == 0 || blockDimX > KERNEL_THREADS ||
	    !kernelParams)
		return CUDA_ERROR_INVALID_VALUE;
	if (gridDimY != 1 || gridDimZ != 1 || blockDimY != 1 || blockDimZ != 1 || sharedMemBytes ||
	    extra)
		return CUDA_ERROR_NOT_SUPPORTED;

	kernel = standin_allocate(sizeof(*kernel));
	kernel->work = (struct work){ .n_bytes = sizeof(*kernel), .run = run_kernel };
	kernel->launch = (struct cpu_launch){
		.kernel = (int)(f - f->module->functions),
		.n_blocks = gridDimX,
		.n_threads = blockDimX,
		.generation = (unsigned)settings.generation,
	};
	if (kernel->launch.kernel == CPU_KERNEL_SMALL)
		kernel->launch.small = *(const struct small_arguments *)kernelParams[0];
	else if (kernel->launch.kernel == CPU_KERNEL_MOVE)
		kernel->launch.moves = *(const uint64_t *)kernelParams[0];
	else
		kernel->launch.arguments = *(const struct kernel_arguments *)kernelParams[0];
	if (kernel->launch.kernel < KERNEL_COUNT) {
		kernel->work.addresses[0] = kernel->launch.arguments.dst;
		kernel->work.addresses[1] = kernel->launch.arguments.src;
	}
	return stream_queue(hStream, &kernel->work);
}
