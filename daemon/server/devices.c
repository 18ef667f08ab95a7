#include "daemon/server/devices.h"

#include "daemon/memory/cgroup.h"
#include "src/base/log.h"
#include "src/device/host/host.h"

static void served_deinit(struct served_device *served)
{
	allocator_free(served->allocator);
	worker_free(served->worker);
	served->device->ops->free(served->device);
}

int served_check_sharing(const struct served_device *served, enum sharing sharing,
                         struct error *error)
{
	if (served->verdicts.of[sharing].code == ERROR_NONE)
		return 0;
	*error = served->verdicts.of[sharing];
	return -1;
}

static const char *why_not(const struct served_device *served, enum sharing way)
{
	if (served->verdicts.of[way].code != ERROR_NONE)
		return served->verdicts.of[way].message;
	return way == SHARING_VMM ? "the driver does not offer vmm"
	                          : "the driver does not offer ipc";
}

/* Descriptors are preferred: they can be read-only, and their memory can outlive the daemon. */
static int choose_sharing(const struct served_device *served, enum sharing wanted,
                          enum sharing *sharing, struct error *error)
{
	for (enum sharing way = SHARING_MEMFD; way <= SHARING_IPC; way++) {
		if (served->device->sharings & 1U << way &&
		    served->verdicts.of[way].code == ERROR_NONE &&
		    (wanted == SHARING_AUTO || wanted == way)) {
			*sharing = way;
			return 0;
		}
	}
	if (wanted)
		return error_set(error, ERROR_UNSUPPORTED, "%s", why_not(served, wanted));
	return error_set(error, ERROR_UNSUPPORTED, "GPU sharing is unusable: %s; and %s",
	                 why_not(served, SHARING_VMM), why_not(served, SHARING_IPC));
}

/* At the cgroup's very limit the kernel would kill the daemon, before that could refuse. */
static uint64_t cgroup_share(void)
{
	uint64_t limit = cgroup_memory_limit();

	return limit - MIN(limit / 8, 2 * GIB);
}

/* Takes the device in @served, even if it fails. */
static int serve(struct devices *devices, struct event_base *base, struct served_device served,
                 enum sharing wanted, struct error *error)
{
	struct device *device = served.device;
	uint64_t n_allowed = device_is_host(device) ? cgroup_share() : UINT64_MAX;
	enum sharing sharing;

	if (choose_sharing(&served, wanted, &sharing, error) < 0 ||
	    worker_new(base, device, &served.worker, error) < 0 ||
	    allocator_new(base, device, served.worker, sharing, MIN(device->n_bytes, n_allowed),
	                  &served.allocator, error) < 0) {
		error_prefix(error, "cannot use %s", device_id_text(&device->id).chars);
		served_deinit(&served);
		return -1;
	}

	if (!device_is_host(device))
		device->ordinal = (int)devices->count - 1;
	devices->list[devices->count++] = served;
	return 0;
}

static void log_choice(const struct served_device *served)
{
	enum sharing chosen = served->allocator->sharing;
	enum sharing other = chosen == SHARING_VMM ? SHARING_IPC : SHARING_VMM;
	struct text name = device_ordinal_text(served->device->ordinal);
	bool failed = served->verdicts.of[other].code != ERROR_NONE;

	if (failed || !(served->device->sharings & 1U << other))
		log_write(failed ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "%s shares by %s alone: %s",
		          name.chars, sharing_name(chosen), why_not(served, other));
	else
		log_info("%s passed its trials of vmm and ipc, and vmm is preferred", name.chars);
}

static void add_fault(struct devices *devices, struct device_id id, const struct error *error)
{
	devices->faults[devices->n_faults++] = (struct gpu_fault){ id, *error };
}

/* A GPU that cannot be used is no reason to refuse the others, or the host. */
static void serve_gpus(struct devices *devices, struct event_base *base,
                       const struct options *options)
{
	struct verdicts verdicts[CUDA_MAX_DEVICES] = { 0 };
	enum sharing wanted = options->cuda_sharing;
	struct device *gpus[CUDA_MAX_DEVICES];
	size_t n_gpus;

	if (cuda_probe(gpus, &n_gpus, &devices->no_gpu) < 0) {
		if (!cuda_is_absent())
			add_fault(devices, devices->list[0].device->id, &devices->no_gpu);
		log_write(wanted || devices->n_faults ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
		          "serving host memory alone: %s", devices->no_gpu.message);
		return;
	}

	if (!wanted)
		trial_run(gpus, n_gpus, options->trial_timeout_s, verdicts);
	for (size_t i = 0; i < n_gpus; i++) {
		struct served_device served = { .device = gpus[i], .verdicts = verdicts[i] };
		struct device_id id = gpus[i]->id;

		if (serve(devices, base, served, wanted, &devices->no_gpu) < 0) {
			add_fault(devices, id, &devices->no_gpu);
			log_warning("%s", devices->no_gpu.message);
		} else if (!wanted) {
			log_choice(&devices->list[devices->count - 1]);
		}
	}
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
	struct device *host;

	if (host_device_new(options->n_threads, &host, error) < 0 ||
	    serve(devices, base, (struct served_device){ .device = host }, SHARING_AUTO, error) < 0)
		return -1;
	serve_gpus(devices, base, options);

	if (devices->count > 1)
		devices->list[0].allocator->pinner = devices->list[1].device;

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
