#include "daemon/server/devices.h"

#include "src/base/log.h"
#include "src/device/host/host.h"

static void served_deinit(struct served_device *served)
{
	allocator_free(served->allocator);
	worker_free(served->worker);
	served->device->ops->free(served->device);
}

/* Descriptors are preferred: they can be read-only, and their memory can outlive the daemon. */
static int choose_sharing(const struct device *device, enum sharing wanted, enum sharing *sharing,
                          struct error *error)
{
	for (enum sharing way = SHARING_MEMFD; way <= SHARING_IPC; way++) {
		if (device->sharings & 1U << way && (wanted == SHARING_DEFAULT || wanted == way)) {
			*sharing = way;
			return 0;
		}
	}
	return error_set(error, ERROR_UNSUPPORTED, "it cannot share memory by %s",
	                 wanted ? sharing_name(wanted) : "vmm or by ipc");
}

/* Takes @device, even if it fails. */
static int serve(struct devices *devices, struct event_base *base, struct device *device,
                 enum sharing wanted, struct error *error)
{
	struct served_device served = { .device = device };
	enum sharing sharing;

	if (choose_sharing(device, wanted, &sharing, error) < 0 ||
	    worker_new(base, device, &served.worker, error) < 0 ||
	    allocator_new(base, device, served.worker, sharing, device->n_bytes, &served.allocator,
	                  error) < 0) {
		error_prefix(error, "cannot use %s", device_id_text(&device->id).chars);
		served_deinit(&served);
		return -1;
	}

	if (!device_is_host(device))
		device->ordinal = (int)devices->count - 1;
	devices->list[devices->count++] = served;
	return 0;
}

/* A GPU that cannot be used is no reason to refuse the others, or the host. */
static void serve_gpus(struct devices *devices, struct event_base *base, enum sharing sharing)
{
	struct device *gpus[CUDA_MAX_DEVICES];
	size_t n_gpus;

	if (cuda_probe(gpus, &n_gpus, &devices->no_gpu) < 0) {
		log_write(sharing ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
		          "serving host memory alone: %s", devices->no_gpu.message);
		return;
	}
	for (size_t i = 0; i < n_gpus; i++)
		if (serve(devices, base, gpus[i], sharing, &devices->no_gpu) < 0)
			log_warning("%s", devices->no_gpu.message);
}

static int apply_limit(struct devices *devices, const struct limit_option *limit,
                       struct error *error)
{
	struct served_device *served;
	double unit;

	if (devices_find(devices, &limit->device, &served, error) < 0)
		return error_prefix(error, "--memory-limit %s", text_quote(limit->argument).chars);

	unit = limit->is_percentage ? (double)served->device->n_bytes / 100 : 1;
	served->allocator->segments.bytes_limit = (uint64_t)(limit->amount * unit);
	return 0;
}

int devices_init(struct devices *devices, struct event_base *base, const struct options *options,
                 struct error *error)
{
	struct device *host;

	if (host_device_new(options->n_threads, &host, error) < 0 ||
	    serve(devices, base, host, SHARING_DEFAULT, error) < 0)
		return -1;
	serve_gpus(devices, base, options->cuda_sharing);

	for (size_t i = 0; i < options->n_memory_limits; i++)
		if (apply_limit(devices, &options->memory_limits[i], error) < 0)
			return -1;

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
	for (size_t i = 0; i < devices->count; i++)
		if (!worker_is_idle(devices->list[i].worker) || devices->list[i].allocator->waiting)
			return false;
	return true;
}

void devices_deinit(struct devices *devices, struct event_base *base)
{
	for (size_t i = 0; i < devices->count; i++)
		allocator_stop(devices->list[i].allocator);
	while (!all_idle(devices))
		event_base_loop(base, EVLOOP_ONCE);
	while (devices->count > 0)
		served_deinit(&devices->list[--devices->count]);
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

	if (devices->count == 1)
		return error_set(error, ERROR_NOT_FOUND, "the daemon has no GPU: %s",
		                 devices->no_gpu.message);
	return error_set(
		error, ERROR_NOT_FOUND, "the daemon has no %s among its %zu GPUs",
		(by_id ? device_id_text(&name->id) : device_ordinal_text(name->ordinal)).chars,
		devices->count - 1);
}

struct served_device *devices_get(struct devices *devices, const struct device *device)
{
	return &devices->list[device->ordinal + 1];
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
