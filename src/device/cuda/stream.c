/*
 * Streams are non-blocking, so they neither wait for an application's default stream nor hold it
 * up. Waits go through events, because only an event can ask to sleep instead of spin.
 */
#include "src/device/cuda/stream.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "src/device/cuda/launch.h"
#include "src/device/cuda/module.h"
#include "src/device/cuda/small.h"
#include "src/plan/chunks.h"

_Static_assert(sizeof(struct small_arguments) < 4 * KIB, "the driver takes no more");
_Static_assert(SMALL_WRITE_MAX_BYTES / 4 <= SMALL_MAX_WORDS, "any write fits one launch");

#define PIECE_BYTES (16 * KIB)

struct gpu_stream {
	struct stream base;
	struct gpu *gpu;
	CUstream handle;
	CUevent drained;
	CUevent paced; /* by the last gpu_pace(), which trades it with the one above */
	CUevent marks[STAGING_COUNT]; /* one for each staging slot */
};

static struct gpu_stream *stream_of(struct stream *base)
{
	return CONTAINER_OF(base, struct gpu_stream, base);
}

static int drain(struct gpu_stream *stream, struct error *error)
{
	struct gpu *gpu = stream->gpu;

	stream->base.writes_host = false;
	if (gpu_call(gpu, error, cuEventRecord, stream->drained, stream->handle) == 0 &&
	    gpu_call(gpu, error, cuEventSynchronize, stream->drained) == 0)
		return 0;

	/* The caller may free the memory next, so even a failed wait must leave nothing running. */
	gpu_call_freeing(gpu, cuStreamSynchronize, stream->handle);
	return -1;
}

static int staging_init(struct gpu *gpu, struct staging *staging, struct error *error)
{
	CUdeviceptr scratch;
	void *host;

	if (gpu_call(gpu, error, cuMemHostAlloc, &host, STAGING_BYTES, CU_MEMHOSTALLOC_PORTABLE) <
	    0)
		return error_prefix(error, "cannot pin %s of host memory",
		                    text_size(STAGING_BYTES).chars);
	staging->host = (uintptr_t)host;

	if (gpu_call_allocating(gpu, STAGING_BYTES, error, cuMemAlloc, &scratch, STAGING_BYTES) < 0)
		return -1;
	staging->scratch = scratch;
	return 0;
}

static void staging_deinit(struct gpu *gpu, struct staging *staging)
{
	if (staging->host)
		gpu_call_freeing(gpu, cuMemFreeHost, (void *)staging->host);
	if (staging->scratch)
		gpu_call_freeing(gpu, cuMemFree, staging->scratch);
}

static void stream_deinit(struct gpu_stream *stream)
{
	if (stream->handle)
		gpu_call_freeing(stream->gpu, cuStreamDestroy, stream->handle);
	for (size_t i = 0; i < STAGING_COUNT; i++) {
		staging_deinit(stream->gpu, &stream->base.staging[i]);
		if (stream->marks[i])
			gpu_call_freeing(stream->gpu, cuEventDestroy, stream->marks[i]);
	}
	if (stream->drained)
		gpu_call_freeing(stream->gpu, cuEventDestroy, stream->drained);
	if (stream->paced)
		gpu_call_freeing(stream->gpu, cuEventDestroy, stream->paced);
}

/* Staging is made now, so that a full GPU can never stop a copy half way. */
static int stream_init(struct gpu_stream *stream, struct error *error)
{
	struct gpu *gpu = stream->gpu;
	int r = gpu_load_module(gpu, error);

	for (size_t i = 0; r == 0 && i < STAGING_COUNT; i++) {
		r = staging_init(gpu, &stream->base.staging[i], error);
		if (r == 0)
			r = gpu_event_new(gpu, &stream->marks[i], error);
	}
	if (r == 0)
		r = gpu_event_new(gpu, &stream->drained, error);
	if (r == 0)
		r = gpu_event_new(gpu, &stream->paced, error);
	if (r == 0)
		r = gpu_call(gpu, error, cuStreamCreate, &stream->handle, CU_STREAM_NON_BLOCKING);
	if (r < 0)
		stream_deinit(stream);
	return r;
}

int gpu_stream_new(struct device *device, struct stream **streamp, struct error *error)
{
	struct gpu_stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return error_no_memory(error);

	*stream = (struct gpu_stream){ .base.device = device, .gpu = gpu_of(device) };
	if (gpu_enter(stream->gpu, error) < 0 || gpu_leave(stream_init(stream, error)) < 0) {
		free(stream);
		return -1;
	}

	*streamp = &stream->base;
	return 0;
}

void gpu_stream_free(struct stream *base)
{
	struct gpu_stream *stream;
	struct error ignored;

	if (!base)
		return;

	stream = stream_of(base);
	if (gpu_enter(stream->gpu, &ignored) == 0) {
		stream_deinit(stream);
		gpu_leave(0);
	}
	free(stream);
}

int gpu_stream_borrow(struct device *device, struct stream **streamp, struct error *error)
{
	struct gpu *gpu = gpu_of(device);

	/*
	 * First, because a child may have inherited the lock from a thread that it does not
	 * have.
	 */
	if (driver_check_not_forked(error) < 0)
		return -1;

	pthread_mutex_lock(&gpu->shared_lock);
	if (!gpu->shared_stream && gpu_stream_new(device, &gpu->shared_stream, error) < 0) {
		pthread_mutex_unlock(&gpu->shared_lock);
		return -1;
	}
	device->has_shared_stream = true;
	*streamp = gpu->shared_stream;
	return 0;
}

void gpu_stream_return(struct stream *base)
{
	pthread_mutex_unlock(&stream_of(base)->gpu->shared_lock);
}

int gpu_synchronise(struct stream *base, struct error *error)
{
	struct gpu_stream *stream = stream_of(base);
	struct error later;

	if (gpu_enter(stream->gpu, error) == 0)
		return gpu_leave(drain(stream, error));

	/* As in drain(). If the work cannot be waited for at all, no memory is safe from it. */
	if (gpu_enter(stream->gpu, &later) == 0)
		gpu_leave(drain(stream, &later));
	else
		stream->gpu->device.lost = true;
	return -1;
}

int gpu_pace(struct stream *base, struct error *error)
{
	struct gpu_stream *stream = stream_of(base);
	CUevent earlier = stream->paced;
	struct gpu *gpu = stream->gpu;
	int r;

	if (gpu_enter(gpu, error) < 0)
		return -1;

	stream->paced = stream->drained;
	stream->drained = earlier;
	r = gpu_call(gpu, error, cuEventRecord, stream->paced, stream->handle);
	return gpu_leave(r < 0 ? r : gpu_call(gpu, error, cuEventSynchronize, earlier));
}

int gpu_zero(struct stream *base, uintptr_t address, uint64_t n_bytes, struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(
		gpu_call(stream->gpu, error, cuMemsetD8Async, address, 0, n_bytes, stream->handle));
}

static int queue_kernels(struct gpu_stream *stream, const struct plan *plan, struct error *error)
{
	struct launch launches[LAUNCH_MAX_COUNT];
	size_t n_launches = launch_choose(plan, launches);
	struct gpu *gpu = stream->gpu;

	for (struct launch *launch = launches; launch < launches + n_launches; launch++)
		if (gpu_call(gpu, error, cuLaunchKernel, gpu->module->functions[launch->kernel],
		             launch->n_blocks, 1, 1, KERNEL_THREADS, 1, 1, 0, stream->handle,
		             (void *[]){ &launch->arguments }, NULL) < 0)
			return -1;
	return 0;
}

static int queue_copy(struct gpu_stream *stream, const struct plan *plan, struct error *error)
{
	struct chunks chunks;
	struct plan chunk;

	if (plan_kind(plan) == PLAN_DENSE)
		return gpu_call(stream->gpu, error, cuMemcpyDtoDAsync, plan->dst.address,
		                plan->src.address, plan->n_elements * dtype_size(plan->dst.dtype),
		                stream->handle);
	if (launch_check(plan, error) < 0)
		return -1;

	chunks_init(&chunks, plan, LAUNCH_MAX_BYTES);
	for (int64_t i = 0; i < chunks.count; i++) {
		chunks_get(&chunks, i, &chunk);
		if (queue_kernels(stream, &chunk, error) < 0)
			return -1;
	}
	return 0;
}

int gpu_copy(struct stream *base, const struct plan *plan, struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(queue_copy(stream, plan, error));
}

static int queue_in_programs(struct gpu_stream *stream, const struct plan *plan,
                             struct error *error)
{
	if (driver_check_not_capturing(stream->handle, error) < 0)
		return -1;
	if (device_is_host(plan->dst.device))
		return gpu_call(stream->gpu, error, cuMemcpyDtoHAsync, (void *)plan->dst.address,
		                plan->src.address, plan_bytes(plan), stream->handle);
	if (plan_kind(plan) != PLAN_DENSE && gpu_load_module(stream->gpu, error) < 0)
		return -1;
	return queue_copy(stream, plan, error);
}

int cuda_copy_in_stream(struct device *gpu, void *stream, const struct plan *plan,
                        struct error *error)
{
	struct gpu_stream programs = { .gpu = gpu_of(gpu), .handle = stream };

	if (gpu_enter(programs.gpu, error) < 0)
		return -1;
	return gpu_leave(queue_in_programs(&programs, plan, error));
}

/* Each block gets so little that even a few moves spread over the GPU. Returns how many blocks. */
static size_t list_pieces(struct move *pieces, const struct move *moves, size_t n_moves)
{
	size_t count = 0;

	for (const struct move *move = moves; move < moves + n_moves; move++) {
		for (uint64_t at = 0; at < move->n_bytes; at += PIECE_BYTES) {
			assert(count < STAGING_BYTES / sizeof(*pieces));
			pieces[count++] = (struct move){ move->dst + at, move->src + at,
				                         MIN(move->n_bytes - at, PIECE_BYTES) };
		}
	}
	return count;
}

/* The list travels through staging, so that one launch takes it all. */
static int queue_moves(struct gpu_stream *stream, const struct move *moves, size_t n_moves,
                       struct error *error)
{
	struct staging *staging = &stream->base.staging[0];
	struct gpu *gpu = stream->gpu;
	size_t n_pieces;

	if (n_moves == 1)
		return gpu_call(gpu, error, cuMemcpyDtoDAsync, moves->dst, moves->src,
		                moves->n_bytes, stream->handle);
	if (gpu_call(gpu, error, cuEventSynchronize, stream->marks[0]) < 0)
		return -1;

	n_pieces = list_pieces((struct move *)staging->host, moves, n_moves);
	if (gpu_call(gpu, error, cuMemcpyHtoDAsync, staging->scratch, (const void *)staging->host,
	             n_pieces * sizeof(*moves), stream->handle) < 0 ||
	    gpu_call(gpu, error, cuLaunchKernel, gpu->module->move, (unsigned)n_pieces, 1, 1,
	             KERNEL_THREADS, 1, 1, 0, stream->handle, (void *[]){ &staging->scratch },
	             NULL) < 0)
		return -1;
	return gpu_call(gpu, error, cuEventRecord, stream->marks[0], stream->handle);
}

int gpu_move(struct stream *base, const struct move *moves, size_t n_moves, struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(queue_moves(stream, moves, n_moves, error));
}

/* Returns how many of the writes fit. */
static unsigned pack_writes(struct small_arguments *arguments, const struct small_write *writes,
                            size_t n_writes)
{
	uint32_t n_words = 0;
	unsigned i;

	for (i = 0; i < MIN(n_writes, SMALL_MAX_WRITES); i++) {
		const struct small_write *write = &writes[i];

		assert((write->address | write->n_bytes) % 4 == 0);
		assert(write->n_bytes <= SMALL_WRITE_MAX_BYTES);
		if (n_words + write->n_bytes / 4 > SMALL_MAX_WORDS)
			break;

		arguments->targets[i] = (struct small_target){ write->address, n_words,
			                                       write->n_bytes / 4 };
		if (write->n_bytes > 0)
			memcpy(&arguments->words[n_words], write->bytes, write->n_bytes);
		n_words += write->n_bytes / 4;
	}
	return i;
}

int gpu_write_small(struct stream *base, const struct small_write *writes, size_t n_writes,
                    struct error *error)
{
	struct gpu_stream *stream = stream_of(base);
	struct small_arguments arguments = { 0 };
	struct gpu *gpu = stream->gpu;
	int r = 0;

	if (gpu_enter(gpu, error) < 0)
		return -1;

	for (size_t n_done = 0; r == 0 && n_done < n_writes;) {
		unsigned n_blocks = pack_writes(&arguments, writes + n_done, n_writes - n_done);

		r = gpu_call(gpu, error, cuLaunchKernel, gpu->module->write_small, n_blocks, 1, 1,
		             SMALL_THREADS, 1, 1, 0, stream->handle, (void *[]){ &arguments },
		             NULL);
		n_done += n_blocks;
	}
	return gpu_leave(r);
}

int gpu_staging_mark(struct stream *base, unsigned slot, struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(
		gpu_call(stream->gpu, error, cuEventRecord, stream->marks[slot], stream->handle));
}

int gpu_staging_wait(struct stream *base, unsigned slot, struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(gpu_call(stream->gpu, error, cuEventSynchronize, stream->marks[slot]));
}

int gpu_upload(struct stream *base, uintptr_t dst, uintptr_t src, uint64_t n_bytes,
               struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(gpu_call(stream->gpu, error, cuMemcpyHtoDAsync, dst, (const void *)src,
	                          n_bytes, stream->handle));
}

int gpu_download(struct stream *base, uintptr_t dst, uintptr_t src, uint64_t n_bytes,
                 struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(gpu_call(stream->gpu, error, cuMemcpyDtoHAsync, (void *)dst, src, n_bytes,
	                          stream->handle));
}
