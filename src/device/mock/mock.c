/*
 * Each GPU does its work on a host device of its own. Its addresses are the host's with a tag in
 * bits that no mapping has, so that using one as a pointer faults. An operation that is given any
 * other address aborts, and so a test fails wherever tcopy confuses two devices.
 */
#include "src/device/mock/mock.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/device/host/host.h"

#define N_GPUS 2
/* Above every address of a process, and below the top byte, which aarch64 ignores. */
#define TAG_SHIFT 53

struct mock_gpu {
	struct device device;
	struct device *host;
	pthread_mutex_t shared_lock;  /* held by the shared stream's borrower */
	struct stream *shared_stream; /* NULL until first borrowed */
};

struct mock_stream {
	struct stream stream;
	struct stream *on_host;
	char *slots; /* the memory of all its staging */
};

static _Atomic pid_t started_in;

static struct mock_gpu *gpu_of(struct device *device)
{
	return CONTAINER_OF(device, struct mock_gpu, device);
}

static struct mock_stream *mock_stream_of(struct stream *stream)
{
	return CONTAINER_OF(stream, struct mock_stream, stream);
}

static uintptr_t tag_of(const struct device *device)
{
	return (uintptr_t)(device->ordinal + 1) << TAG_SHIFT;
}

/* -1 for the host. */
static int owner_of(uintptr_t address)
{
	uintptr_t tag = address >> TAG_SHIFT;

	return tag <= N_GPUS ? (int)tag - 1 : -1;
}

static uintptr_t untag(const struct device *device, uintptr_t address)
{
	if (owner_of(address) != device->ordinal)
		abort();
	return address - tag_of(device);
}

static void *pointer_to(const struct stream *stream, uintptr_t address)
{
	return (void *)untag(stream->device, address);
}

static bool mock_is_forked(void)
{
	return started_in != 0 && started_in != getpid();
}

static int check_not_forked(struct error *error)
{
	if (mock_is_forked())
		return error_set(
			error, ERROR_UNSUPPORTED,
			"the mock driver cannot be used in a child forked after it started");
	return 0;
}

static void claim_memory(struct device *device, struct memory *memory)
{
	memory->device = device;
	memory->address += tag_of(device);
}

static int mock_allocate(struct device *device, uint64_t n_bytes, enum sharing sharing,
                         struct memory *memory, struct error *error)
{
	struct device *host = gpu_of(device)->host;

	if ((sharing && device_check_sharing(device, sharing, error) < 0) ||
	    host->ops->allocate(host, n_bytes, SHARING_VMM, memory, error) < 0)
		return -1;
	claim_memory(device, memory);
	return 0;
}

static int mock_import(struct device *device, const struct memory_export *export, bool writable,
                       struct memory *memory, struct error *error)
{
	struct device *host = gpu_of(device)->host;

	if (check_not_forked(error) < 0 ||
	    device_check_sharing(device, export->sharing, error) < 0 ||
	    host->ops->import(host, export, writable, memory, error) < 0)
		return -1;
	claim_memory(device, memory);
	return 0;
}

static void mock_release(struct memory *memory)
{
	struct memory on_host = *memory;

	on_host.device = gpu_of(memory->device)->host;
	on_host.address = untag(memory->device, memory->address);
	on_host.device->ops->release(&on_host);
}

/* Work is done as soon as it is queued, so there is never anything to wait for. */
static int mock_quiesce(struct device *device UNUSED, struct error *error)
{
	return check_not_forked(error);
}

static int mock_synchronise(struct stream *stream UNUSED, struct error *error UNUSED)
{
	return 0;
}

static int mock_staging_mark_or_wait(struct stream *stream UNUSED, unsigned slot UNUSED,
                                     struct error *error UNUSED)
{
	return 0;
}

static void mock_stream_free(struct stream *stream)
{
	struct mock_stream *mock;

	if (!stream)
		return;

	mock = mock_stream_of(stream);
	if (mock->on_host)
		mock->on_host->device->ops->stream_free(mock->on_host);
	free(mock->slots);
	free(mock);
}

static int mock_stream_new(struct device *device, struct stream **streamp, struct error *error)
{
	struct device *host = gpu_of(device)->host;
	struct mock_stream *mock = calloc(1, sizeof(*mock));

	if (!mock)
		return error_no_memory(error);

	mock->stream.device = device;
	mock->slots = malloc(2 * STAGING_BYTES * STAGING_COUNT);
	if ((mock->slots ? host->ops->stream_new(host, &mock->on_host, error)
	                 : error_no_memory(error)) < 0) {
		mock_stream_free(&mock->stream);
		return -1;
	}
	for (size_t i = 0; i < STAGING_COUNT; i++) {
		uintptr_t slot = (uintptr_t)mock->slots + 2 * STAGING_BYTES * i;

		mock->stream.staging[i] = (struct staging){ slot,
			                                    slot + STAGING_BYTES + tag_of(device) };
	}

	*streamp = &mock->stream;
	return 0;
}

static int mock_stream_borrow(struct device *device, struct stream **streamp, struct error *error)
{
	struct mock_gpu *gpu = gpu_of(device);

	if (check_not_forked(error) < 0)
		return -1;

	pthread_mutex_lock(&gpu->shared_lock);
	if (!gpu->shared_stream && mock_stream_new(device, &gpu->shared_stream, error) < 0) {
		pthread_mutex_unlock(&gpu->shared_lock);
		return -1;
	}
	*streamp = gpu->shared_stream;
	return 0;
}

static void mock_stream_return(struct stream *stream)
{
	pthread_mutex_unlock(&gpu_of(stream->device)->shared_lock);
}

static int mock_commit(struct stream *stream, uintptr_t address, uint64_t n_bytes,
                       struct error *error)
{
	struct stream *on_host = mock_stream_of(stream)->on_host;

	return on_host->device->ops->commit(on_host, untag(stream->device, address), n_bytes,
	                                    error);
}

static int mock_zero(struct stream *stream, uintptr_t address, uint64_t n_bytes,
                     struct error *error UNUSED)
{
	memset(pointer_to(stream, address), 0, n_bytes);
	return 0;
}

static int mock_copy(struct stream *stream, const struct plan *plan, struct error *error UNUSED)
{
	struct plan on_host = *plan;

	on_host.dst.device = on_host.src.device = gpu_of(stream->device)->host;
	on_host.dst.address = untag(stream->device, plan->dst.address);
	on_host.src.address = untag(stream->device, plan->src.address);
	host_copy(&on_host);
	return 0;
}

static int mock_move(struct stream *stream, const struct move *moves, size_t n_moves,
                     struct error *error UNUSED)
{
	for (const struct move *move = moves; move < moves + n_moves; move++)
		memcpy(pointer_to(stream, move->dst), pointer_to(stream, move->src), move->n_bytes);
	return 0;
}

static int mock_write_small(struct stream *stream, const struct small_write *writes,
                            size_t n_writes, struct error *error UNUSED)
{
	for (size_t i = 0; i < n_writes; i++)
		memcpy(pointer_to(stream, writes[i].address), writes[i].bytes, writes[i].n_bytes);
	return 0;
}

static int mock_upload(struct stream *stream, uintptr_t dst, uintptr_t src, uint64_t n_bytes,
                       struct error *error UNUSED)
{
	memcpy(pointer_to(stream, dst), (const void *)src, n_bytes);
	return 0;
}

static int mock_download(struct stream *stream, uintptr_t dst, uintptr_t src, uint64_t n_bytes,
                         struct error *error UNUSED)
{
	memcpy((void *)dst, pointer_to(stream, src), n_bytes);
	return 0;
}

static void mock_free(struct device *device)
{
	struct mock_gpu *gpu = gpu_of(device);

	mock_stream_free(gpu->shared_stream);
	gpu->host->ops->free(gpu->host);
	free(gpu);
}

static const struct device_ops mock_ops = {
	.free = mock_free,
	.allocate = mock_allocate,
	.export = memory_export_duplicate,
	.import = mock_import,
	.release = mock_release,
	.quiesce = mock_quiesce,
	.stream_new = mock_stream_new,
	.stream_free = mock_stream_free,
	.synchronise = mock_synchronise,
	.commit = mock_commit,
	.zero = mock_zero,
	.copy = mock_copy,
	.move = mock_move,
	.write_small = mock_write_small,
	.stream_borrow = mock_stream_borrow,
	.stream_return = mock_stream_return,
	.staging_mark = mock_staging_mark_or_wait,
	.staging_wait = mock_staging_mark_or_wait,
	.upload = mock_upload,
	.download = mock_download,
};

static int gpu_new(int ordinal, struct device **devicep, struct error *error)
{
	struct mock_gpu *gpu = malloc(sizeof(*gpu));

	if (!gpu)
		return error_no_memory(error);

	*gpu = (struct mock_gpu){ .device = backend_device(&mock_backend, &mock_ops, ordinal),
		                  .shared_lock = PTHREAD_MUTEX_INITIALIZER };
	gpu->device.id = (struct device_id){ { 'm', 'o', 'c', 'k', (uint8_t)ordinal } };
	strcpy(gpu->device.model, "mock GPU");
	gpu->device.n_bytes = 8 * GIB;
	gpu->device.granularity = MEMORY_MIN_GRANULARITY;
	gpu->device.sharings = mock_backend.sharings;
	if (host_device_new(1, &gpu->host, error) < 0) {
		free(gpu);
		return -1;
	}

	*devicep = &gpu->device;
	return 0;
}

static int mock_probe(struct device *devices[MAX_GPUS], size_t *n_devices, struct error *error)
{
	if (check_not_forked(error) < 0)
		return -1;

	started_in = getpid();
	for (int i = 0; i < N_GPUS; i++) {
		if (gpu_new(i, &devices[i], error) < 0) {
			while (i > 0)
				mock_free(devices[--i]);
			return -1;
		}
	}
	*n_devices = N_GPUS;
	return 0;
}

static bool mock_is_absent(void)
{
	return false;
}

static int mock_locate(uintptr_t address, int *ordinal, struct error *error UNUSED)
{
	*ordinal = owner_of(address);
	return 0;
}

static int mock_check_private(struct device *device, uintptr_t address, uint64_t n_bytes UNUSED,
                              struct error *error)
{
	int owner = owner_of(address);
	struct device_name found = { .backend = owner < 0 ? NULL : &mock_backend,
		                     .ordinal = owner };

	if (owner == (device_is_host(device) ? -1 : device->ordinal))
		return 0;
	return error_set(error, ERROR_INVALID_ARGUMENT,
	                 "address %#" PRIxPTR " is said to be on %s, but is on %s", address,
	                 device_text(device).chars, device_name_text(&found).chars);
}

const struct backend mock_backend = {
	.name = "mock",
	.sharings = 1U << SHARING_VMM,
	.driver = "the mock driver",
	.advice.no_access = "Use programs that are linked with the mock backend",
	.advice.no_sharing = "See whether the check host-round-trip passes",
	.advice.full = "A mock GPU takes host memory",
	.advice.stuck = "The mock backend aborts on an address that is not its own",
	.probe = mock_probe,
	.is_absent = mock_is_absent,
	.is_forked = mock_is_forked,
	.locate = mock_locate,
	.check_private = mock_check_private,
};
