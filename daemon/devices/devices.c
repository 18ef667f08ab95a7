#include "daemon/devices/devices.h"

#include "daemon/memory/cgroup.h"
#include "daemon/devices/gpu_search.h"
#include "daemon/devices/missing_gpu.h"
#include "src/base/log.h"
#include "src/device/host/host.h"

static void served_deinit(struct served_device *served)
{
	allocator_free(served->allocator);
	worker_free(served->worker);
	served->device->ops->free(served->device);
}

/* At the cgroup's very limit the kernel would kill the daemon, before that could refuse. */
static uint64_t cgroup_share(void)
{
	uint64_t limit = cgroup_memory_limit();

	return limit - MIN(limit / 8, 2 * GIB);
}

/* Takes @device, even if it fails. */
static int served_init(struct served_device *served, struct event_base *base, struct device *device,
                       enum sharing wanted, struct error *error)
{
	uint64_t n_allowed = device_is_host(device) ? cgroup_share() : UINT64_MAX;
	enum sharing sharing;

	*served = (struct served_device){ .device = device };
	if (verdicts_choose(&served->starter.verdicts, device, wanted, &sharing, error) < 0 ||
	    worker_new(base, device, &served->worker, error) < 0 ||
	    allocator_new(base, device, served->worker, sharing, MIN(device->n_bytes, n_allowed),
	                  &served->allocator, error) < 0) {
		error_prefix(error, "cannot use %s", device_id_text(&device->id).chars);
		served_deinit(served);
		return -1;
	}
	return 0;
}

static int serve_host(struct devices *devices, const struct options *options, struct error *error)
{
	struct stream *stream;
	struct device *host;

	if (host_device_new(options->n_threads, &host, error) < 0 ||
	    served_init(&devices->list[0], devices->base, host, SHARING_AUTO, error) < 0)
		return -1;

	devices->count = 1;
	if (host->ops->stream_new(host, &stream, error) < 0)
		return -1;
	worker_take_stream(devices->list[0].worker, stream);
	return 0;
}

static void add_fault(struct devices *devices, struct device_id id, const struct error *error)
{
	devices->faults[devices->n_faults++] = (struct gpu_fault){ id, *error };
}

static void serve_gpu(struct devices *devices, struct device *gpu, const struct options *options)
{
	struct served_device *served = &devices->list[devices->count];
	struct device_id id = gpu->id;

	if (served_init(served, devices->base, gpu, options->cuda_sharing, &devices->no_gpu) < 0) {
		add_fault(devices, id, &devices->no_gpu);
		log_warning("%s", devices->no_gpu.message);
		return;
	}

	gpu->ordinal = (int)devices->count++ - 1;
	served->starter = (struct starter){
		.base = devices->base,
		.allocator = served->allocator,
		.host = devices->list[0].allocator,
		.timeout_s = options->trial_timeout_s,
		.verdicts.untried = options->cuda_sharing ? 0 : gpu->sharings,
	};
}

/* A GPU that cannot be used is no reason to refuse the others, or the host. */
static void serve_gpus(struct devices *devices, const struct options *options)
{
	struct device *gpus[CUDA_MAX_DEVICES];
	size_t n_gpus;

	if (gpu_search(2 * options->trial_timeout_s, gpus, &n_gpus, &devices->no_gpu) < 0) {
		devices->driver_is_stuck = devices->no_gpu.code == ERROR_TIMEOUT;
		if (devices->driver_is_stuck || !cuda_is_absent())
			add_fault(devices, devices->list[0].device->id, &devices->no_gpu);
		log_write(options->cuda_sharing || devices->n_faults ? LOG_LEVEL_WARNING
		                                                     : LOG_LEVEL_INFO,
		          "serving host memory alone: %s", devices->no_gpu.message);
		return;
	}
	for (size_t i = 0; i < n_gpus; i++)
		serve_gpu(devices, gpus[i], options);
}

static int apply_limit(struct devices *devices, const struct limit_option *limit,
                       struct error *error)
{
	struct served_device *served;
	struct segments *segments;
	double unit;

	if (devices_find(devices, &limit->device, &served, error) < 0)
		return error_prefix(error, "--%s-limit %s",
		                    limit->is_for_each_user ? "user" : "memory",
		                    text_quote(limit->argument).chars);

	unit = limit->is_percentage ? (double)served->device->n_bytes / 100 : 1;
	segments = &served->allocator->segments;
	*(limit->is_for_each_user ? &segments->user_bytes_limit
	                          : &segments->bytes_limit) = (uint64_t)(limit->amount * unit);
	return 0;
}

int devices_init(struct devices *devices, struct event_base *base, const struct options *options,
                 bool is_restart, struct error *error)
{
	devices->base = base;
	if (serve_host(devices, options, error) < 0)
		return -1;
	serve_gpus(devices, options);

	for (size_t i = 0; i < options->n_memory_limits; i++) {
		if (apply_limit(devices, &options->memory_limits[i], error) == 0)
			continue;
		if (!is_restart)
			return -1;
		log_warning("ignoring %s", error->message);
	}

	for (size_t i = 0; i < devices->count; i++) {
		const struct allocator *allocator = devices->list[i].allocator;

		log_info("%s is %s, shared by %s, up to %s",
		         device_ordinal_text(allocator->device->ordinal).chars,
		         allocator->device->model, sharing_name(allocator->sharing),
		         text_size(allocator->segments.bytes_limit).chars);
	}
	return 0;
}

static bool all_idle(const struct devices *devices)
{
	for (size_t i = 0; i < devices->count + devices->n_missing; i++)
		if (!worker_is_idle(devices->list[i].worker) || devices->list[i].allocator->waiting)
			return false;
	return true;
}

bool devices_deinit(struct devices *devices)
{
	size_t count = devices->count + devices->n_missing;
	bool is_stuck = devices->driver_is_stuck;

	/* Stopping one runs the event loop, in which another must not begin. */
	for (size_t i = 1; i < devices->count; i++)
		devices->list[i].starter.is_stopping = true;
	for (size_t i = 1; i < devices->count; i++)
		is_stuck |= !starter_stop(&devices->list[i].starter);
	for (size_t i = 0; i < count; i++)
		allocator_stop(devices->list[i].allocator);
	while (!all_idle(devices))
		event_base_loop(devices->base, EVLOOP_ONCE);
	while (!is_stuck && count > 0)
		served_deinit(&devices->list[--count]);
	return !is_stuck;
}

int devices_find(struct devices *devices, const struct device_name *name,
                 struct served_device **servedp, struct error *error)
{
	bool by_id = name->ordinal < 0;

	for (size_t i = 0; i < devices->count; i++) {
		const struct device *device = devices->list[i].device;

		if (by_id ? device_id_equal(&device->id, &name->id)
		          : device->ordinal == name->ordinal) {
			*servedp = &devices->list[i];
			return 0;
		}
	}

	for (size_t i = 0; by_id && i < devices->n_faults; i++)
		if (device_id_equal(&devices->faults[i].id, &name->id))
			return error_set(error, ERROR_NOT_FOUND, "the daemon %s",
			                 devices->faults[i].error.message);
	if (devices->count == 1)
		return error_set(error, ERROR_NOT_FOUND, "the daemon has no GPU: %s",
		                 devices->no_gpu.message);
	return error_set(
		error, ERROR_NOT_FOUND, "the daemon has no %s among its %zu GPUs",
		(by_id ? device_id_text(&name->id) : device_ordinal_text(name->ordinal)).chars,
		devices->count - 1);
}

static int add_missing(struct devices *devices, struct served_device *served,
                       const struct device_id *id, struct error *cause, struct error *error)
{
	struct device *gpu;

	if (devices->n_missing == CUDA_MAX_DEVICES)
		return error_set(error, ERROR_INVALID_ARGUMENT, "the records name too many GPUs");
	if (missing_gpu_new(id, (int)(served - devices->list) - 1, &gpu, error) < 0 ||
	    served_init(served, devices->base, gpu, SHARING_AUTO, error) < 0)
		return -1;

	devices->n_missing++;
	error_prefix(cause, "the names on %s are kept, but the daemon cannot copy there",
	             device_id_text(id).chars);
	log_warning("%s", cause->message);
	served->starter.failure = *cause;
	return 0;
}

int devices_find_for_restore(struct devices *devices, const struct device_id *id,
                             struct served_device **servedp, struct error *error)
{
	struct served_device *served = devices->list;
	struct error cause;

	while (served < devices->list + devices->count + devices->n_missing &&
	       !device_id_equal(&served->device->id, id))
		served++;
	if (served == devices->list + devices->count + devices->n_missing) {
		devices_find(devices, &(struct device_name){ -1, *id }, servedp, &cause);
		if (add_missing(devices, served, id, &cause, error) < 0)
			return -1;
	}
	*servedp = served;
	return 0;
}

void devices_await(struct devices *devices, const struct device *device, struct gpu_wait *wait)
{
	size_t place = (size_t)device->ordinal + 1;
	struct error error;

	if (device_is_host(device)) {
		wait->done(wait, NULL);
	} else if (place < devices->count) {
		starter_await(&devices->list[place].starter, wait);
	} else {
		error = devices->list[place].starter.failure;
		wait->done(wait, &error);
	}
}

int devices_check(const struct devices *devices, struct error *error)
{
	for (size_t i = 0; i < devices->count; i++)
		if (atomic_load(&devices->list[i].device->lost))
			return error_set(
				error, ERROR_DEVICE,
				"%s is lost, and only a new process can use it again",
				device_ordinal_text(devices->list[i].device->ordinal).chars);
	return 0;
}
