#include "daemon/devices/devices.h"

#include "daemon/devices/gpu_search.h"
#include "daemon/devices/missing_gpu.h"
#include "daemon/memory/cgroup.h"
#include "src/base/log.h"
#include "src/device/host/host.h"

/* Idle names leave this part of the host to other programs, which cannot ask for them to go. */
#define HEADROOM_PARTS 10

static void served_deinit(struct served_device *served)
{
	allocator_free(served->allocator);
	worker_free(served->worker);
	served->device->ops->free(served->device);
}

/* Stays below the cgroup's limit, at which the kernel kills the daemon before it can refuse. */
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

static int serve_host(struct devices *devices, const struct device_options *options,
                      struct error *error)
{
	struct stream *stream;
	struct device *host;

	if (host_device_new(options->n_threads, &host, error) < 0 ||
	    served_init(&devices->list[0], devices->base, host, SHARING_AUTO, error) < 0)
		return -1;

	devices->count = 1;
	devices->list[0].allocator->n_headroom_bytes =
		devices->list[0].allocator->segments.bytes_limit / HEADROOM_PARTS;
	if (host->ops->stream_new(host, &stream, error) < 0)
		return -1;
	worker_take_stream(devices->list[0].worker, stream);
	return 0;
}

static void add_fault(struct devices *devices, const struct backend *backend, struct device_id id)
{
	if (devices->n_faults < ARRAY_SIZE(devices->faults))
		devices->faults[devices->n_faults++] =
			(struct gpu_fault){ backend, id, devices->no_gpu[backend_index(backend)] };
}

size_t devices_count_gpus(const struct devices *devices, const struct backend *backend)
{
	size_t count = 0;

	for (size_t i = 1; i < devices->count; i++)
		count += devices->list[i].device->backend == backend;
	return count;
}

/* Takes @gpu, even if it fails. */
static int serve_gpu(struct devices *devices, struct device *gpu,
                     const struct device_options *options, struct error *error)
{
	enum sharing wanted = options->sharings[backend_index(gpu->backend)];
	struct served_device *served = &devices->list[devices->count];

	if (devices->count > MAX_GPUS) {
		error_set(error, ERROR_LIMIT, "cannot use %s: it serves at most %d GPUs",
		          device_id_text(&gpu->id).chars, MAX_GPUS);
		gpu->ops->free(gpu);
		return -1;
	}
	if (served_init(served, devices->base, gpu, wanted, error) < 0)
		return -1;

	gpu->ordinal = (int)devices_count_gpus(devices, gpu->backend);
	gpu->index = (unsigned)devices->count++;
	served->starter = (struct starter){
		.base = devices->base,
		.allocator = served->allocator,
		.host = devices->list[0].allocator,
		.timeout_s = options->start_timeout_s,
		.verdicts.untried = wanted ? 0 : gpu->sharings,
	};
	return 0;
}

/* A GPU that cannot be used is no reason to refuse the others, or the host. */
static void serve_backend(struct devices *devices, const struct backend *backend,
                          const struct device_options *options)
{
	struct error *why = &devices->no_gpu[backend_index(backend)];
	struct device *gpus[MAX_GPUS];
	size_t n_gpus;

	if (gpu_search(backend, 2 * options->start_timeout_s, gpus, &n_gpus, why) < 0) {
		bool is_stuck = why->code == ERROR_TIMEOUT;
		bool is_broken = is_stuck || !backend->is_absent();
		bool is_wanted = options->sharings[backend_index(backend)] != SHARING_AUTO;

		devices->driver_is_stuck |= is_stuck;
		if (is_broken)
			add_fault(devices, backend, devices->list[0].device->id);
		log_write(is_broken || is_wanted ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
		          "serving no %s device: %s", backend->name, why->message);
		return;
	}
	for (size_t i = 0; i < n_gpus; i++) {
		struct device_id id = gpus[i]->id;

		if (serve_gpu(devices, gpus[i], options, why) < 0) {
			add_fault(devices, backend, id);
			log_warning("%s", why->message);
		}
	}
}

int devices_find_by_name(struct devices *devices, const struct device_name *name,
                         struct served_device **servedp, struct error *error)
{
	if (!name->backend)
		return devices_find(devices, &name->id, servedp, error);

	for (size_t i = 1; i < devices->count; i++) {
		const struct device *gpu = devices->list[i].device;

		if (gpu->backend == name->backend && gpu->ordinal == name->ordinal) {
			*servedp = &devices->list[i];
			return 0;
		}
	}

	if (devices_count_gpus(devices, name->backend) == 0)
		return error_set(error, ERROR_NOT_FOUND, "the daemon has no GPU%s: %s",
		                 devices->count > 1 ? " of that kind" : "",
		                 devices->no_gpu[backend_index(name->backend)].message);
	return error_set(error, ERROR_NOT_FOUND, "the daemon has no %s among its %zu GPUs",
	                 device_name_text(name).chars, devices->count - 1);
}

static int apply_limit(struct devices *devices, const struct limit_option *limit,
                       struct error *error)
{
	struct served_device *served;
	struct segments *segments;
	double unit;

	if (devices_find_by_name(devices, &limit->device, &served, error) < 0)
		return error_prefix(error, "--%s-limit %s",
		                    limit->is_for_each_user ? "user" : "memory",
		                    text_quote(limit->argument).chars);

	unit = limit->is_percentage ? (double)served->device->n_bytes / 100 : 1;
	segments = &served->allocator->segments;
	*(limit->is_for_each_user ? &segments->user_bytes_limit
	                          : &segments->bytes_limit) = (uint64_t)(limit->amount * unit);
	return 0;
}

int devices_init(struct devices *devices, struct event_base *base,
                 const struct device_options *options, bool is_restart, struct error *error)
{
	devices->base = base;
	if (serve_host(devices, options, error) < 0)
		return -1;
	FOR_EACH_GPU_BACKEND(backend)
		serve_backend(devices, backend, options);

	for (size_t i = 0; i < options->n_memory_limits; i++) {
		if (apply_limit(devices, &options->memory_limits[i], error) == 0)
			continue;
		if (!is_restart)
			return -1;
		log_warning("ignoring %s", error->message);
	}

	for (size_t i = 0; i < devices->count; i++) {
		const struct allocator *allocator = devices->list[i].allocator;

		log_info("%s is %s, shared by %s, up to %s", device_text(allocator->device).chars,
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

void devices_stop(struct devices *devices)
{
	for (size_t i = 0; i < devices->count + devices->n_missing; i++)
		allocator_stop(devices->list[i].allocator);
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
	devices_stop(devices);
	while (!all_idle(devices))
		event_base_loop(devices->base, EVLOOP_ONCE);
	while (!is_stuck && count > 0)
		served_deinit(&devices->list[--count]);
	return !is_stuck;
}

int devices_find(struct devices *devices, const struct device_id *id,
                 struct served_device **servedp, struct error *error)
{
	const char *separator = ": ";

	for (size_t i = 0; i < devices->count; i++) {
		if (device_id_equal(&devices->list[i].device->id, id)) {
			*servedp = &devices->list[i];
			return 0;
		}
	}

	for (size_t i = 0; i < devices->n_faults; i++)
		if (device_id_equal(&devices->faults[i].id, id))
			return error_set(error, ERROR_NOT_FOUND, "the daemon %s",
			                 devices->faults[i].error.message);
	if (devices->count > 1)
		return error_set(error, ERROR_NOT_FOUND, "the daemon has no %s among its %zu GPUs",
		                 device_id_text(id).chars, devices->count - 1);

	error_set(error, ERROR_NOT_FOUND, "the daemon has no GPU");
	FOR_EACH_GPU_BACKEND(backend) {
		error_append(error, "%s%s", separator,
		             devices->no_gpu[backend_index(backend)].message);
		separator = "; and ";
	}
	return -1;
}

static int add_missing(struct devices *devices, struct served_device *served,
                       const struct device_id *id, struct error *cause, struct error *error)
{
	struct device *gpu;

	if (devices->n_missing == MAX_GPUS)
		return error_set(error, ERROR_INVALID_ARGUMENT, "the records name too many GPUs");
	if (missing_gpu_new(id, &gpu, error) < 0 ||
	    served_init(served, devices->base, gpu, SHARING_AUTO, error) < 0)
		return -1;

	gpu->index = (unsigned)(devices->count + devices->n_missing++);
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
		devices_find(devices, id, servedp, &cause);
		if (add_missing(devices, served, id, &cause, error) < 0)
			return -1;
	}
	*servedp = served;
	return 0;
}

void devices_await(struct devices *devices, const struct device *device, struct gpu_wait *wait)
{
	struct starter *starter = &devices->list[device->index].starter;
	struct error error;

	if (device_is_host(device)) {
		wait->done(wait, NULL);
	} else if (device->index < devices->count) {
		starter_await(starter, wait);
	} else {
		error = starter->failure;
		wait->done(wait, &error);
	}
}

int devices_check(const struct devices *devices, struct error *error)
{
	for (size_t i = 0; i < devices->count; i++)
		if (atomic_load(&devices->list[i].device->lost))
			return error_set(error, ERROR_DEVICE,
			                 "%s is lost, and only a new process can use it again",
			                 device_text(devices->list[i].device).chars);
	return 0;
}
