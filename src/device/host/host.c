#include "src/device/host/host.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/thread.h"
#include "src/device/host/copy.h"
#include "src/device/host/memfd.h"
#include "src/device/host/promises.h"

/* Memory bandwidth gives out before the cores of a large machine do. */
#define DEFAULT_MAX_THREADS 8
#define SHARE_BYTES (128 * KIB)

struct host_device {
	struct device device;
	struct thread_pool *pool;
};

/* A range of memory that the pool treats one granule at a time. */
struct sweep {
	char *start;
	uint64_t n_bytes;
	atomic_int failure; /* an errno */
};

/* Moves that the pool makes in @count parts. */
struct shares {
	const struct move *moves;
	int64_t n_moves, count;
};

static struct thread_pool *pool_of(struct device *device)
{
	return CONTAINER_OF(device, struct host_device, device)->pool;
}

static void host_free(struct device *device)
{
	thread_pool_free(pool_of(device));
	free(CONTAINER_OF(device, struct host_device, device));
}

static uint64_t host_count_free(struct device *device UNUSED)
{
	return promises_count_free();
}

static int host_quiesce(struct device *device UNUSED, struct error *error UNUSED)
{
	return 0;
}

static int host_stream_new(struct device *device, struct stream **streamp, struct error *error)
{
	struct stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return error_no_memory(error);

	stream->device = device;
	*streamp = stream;
	return 0;
}

static void host_stream_free(struct stream *stream)
{
	free(stream);
}

static int host_synchronise(struct stream *stream UNUSED, struct error *error UNUSED)
{
	return 0;
}

static void commit_granule(void *context, int64_t index)
{
	struct sweep *sweep = context;
	int64_t start = index * MEMORY_MIN_GRANULARITY;
	int failure = memfd_commit_granule(
		sweep->start + start, MIN((int64_t)sweep->n_bytes - start, MEMORY_MIN_GRANULARITY));

	if (failure)
		sweep->failure = failure;
}

static int host_commit(struct stream *stream, uintptr_t address, uint64_t n_bytes,
                       struct error *error)
{
	struct sweep sweep = { .start = (char *)address, .n_bytes = n_bytes };

	thread_pool_run(pool_of(stream->device),
	                divide_up((int64_t)n_bytes, MEMORY_MIN_GRANULARITY), commit_granule,
	                &sweep);
	if (sweep.failure)
		return error_errno(error, sweep.failure, "cannot get pages of host memory");
	promise_settle(address, n_bytes);
	return 0;
}

static void zero_granule(void *context, int64_t index)
{
	struct sweep *sweep = context;
	int64_t start = index * MEMORY_MIN_GRANULARITY;

	memset(sweep->start + start, 0,
	       MIN((int64_t)sweep->n_bytes - start, MEMORY_MIN_GRANULARITY));
}

static int host_zero(struct stream *stream, uintptr_t address, uint64_t n_bytes,
                     struct error *error UNUSED)
{
	struct sweep sweep = { .start = (char *)address, .n_bytes = n_bytes };

	thread_pool_run(pool_of(stream->device),
	                divide_up((int64_t)n_bytes, MEMORY_MIN_GRANULARITY), zero_granule, &sweep);
	return 0;
}

void host_copy(const struct plan *plan)
{
	host_copy_on_pool(pool_of(plan->dst.device), plan);
}

/* The first lines of a move come too late for the processor's own prefetcher. */
static void move_share(void *context, int64_t index)
{
	const struct shares *shares = context;
	const struct move *end = shares->moves + shares->n_moves * (index + 1) / shares->count;

	for (const struct move *move = shares->moves + shares->n_moves * index / shares->count;
	     move < end; move++) {
		if (move + 1 < end) {
			__builtin_prefetch((const void *)move[1].src);
			__builtin_prefetch((const void *)move[1].dst);
		}
		memcpy((void *)move->dst, (const void *)move->src, move->n_bytes);
	}
}

void host_move(struct device *device, const struct move *moves, size_t n_moves)
{
	struct shares shares = { moves, (int64_t)n_moves, 1 };
	int64_t n_bytes = 0;

	for (size_t i = 0; i < n_moves; i++)
		n_bytes += (int64_t)moves[i].n_bytes;
	if (n_bytes >= HOST_PARALLEL_BYTES)
		shares.count = MIN(shares.n_moves, n_bytes / SHARE_BYTES);
	thread_pool_run(pool_of(device), shares.count, move_share, &shares);
}

static int host_stream_move(struct stream *stream, const struct move *moves, size_t n_moves,
                            struct error *error UNUSED)
{
	host_move(stream->device, moves, n_moves);
	return 0;
}

static int host_stream_copy(struct stream *stream UNUSED, const struct plan *plan,
                            struct error *error UNUSED)
{
	host_copy(plan);
	return 0;
}

static const struct device_ops host_ops = {
	.free = host_free,
	.allocate = memfd_allocate,
	.export = memfd_export,
	.import = memfd_import,
	.release = memfd_release,
	.discard = memfd_discard,
	.count_free = host_count_free,
	.quiesce = host_quiesce,
	.stream_new = host_stream_new,
	.stream_free = host_stream_free,
	.synchronise = host_synchronise,
	.commit = host_commit,
	.zero = host_zero,
	.copy = host_stream_copy,
	.move = host_stream_move,
};

const struct backend host_backend = { .name = "cpu", .sharings = 1U << SHARING_MEMFD };

int host_device_new(unsigned n_threads, struct device **devicep, struct error *error)
{
	struct host_device *host = malloc(sizeof(*host));

	if (!host)
		return error_no_memory(error);

	host->device = (struct device){
		.traits.is_host = true,
		.backend = &host_backend,
		.prefix = host_backend.name,
		.ops = &host_ops,
		.model = "host memory",
		.n_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
		.granularity = MEMORY_MIN_GRANULARITY,
		.page_bytes = (uint64_t)sysconf(_SC_PAGESIZE),
		.sharings = host_backend.sharings,
	};
	if (n_threads == 0)
		n_threads = MIN(thread_count_processors(), DEFAULT_MAX_THREADS);
	if (thread_pool_new(n_threads, &host->pool, error) < 0) {
		free(host);
		return -1;
	}

	*devicep = &host->device;
	return 0;
}

void host_device_after_fork(struct device *device)
{
	thread_pool_reset(pool_of(device));
}
