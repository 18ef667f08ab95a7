/* Whether a backend's driver works on both sides, and whether GPU memory is shared between them. */
#include "client/checks/check.h"
#include "client/checks/round_trip.h"
#include "client/memory/devices.h"

/* It loads no driver, so it can say what to do about one that hangs. */
void check_backends(struct check *check)
{
	struct text names = { "" };

	check->backends = json_array();
	FOR_EACH_GPU_BACKEND(backend) {
		struct text advice = { "" };

		text_append(&names, ", %s", backend->name);
		if (__builtin_popcount(backend->sharings) > 1)
			text_append(&advice,
			            ". If another way to share passes, give that to tcopyd "
			            "--%s-sharing",
			            backend->name);
		json_array_append_new(check->backends,
		                      json_pack("{ss ss ss+}", "name", backend->name,
		                                "driver_advice", backend->advice.stuck,
		                                "sharing_advice", backend->advice.stuck,
		                                advice.chars));
	}
	check_pass(check, "this build knows %s%s", backends[0]->name, names.chars);
}

void check_driver(struct check *check)
{
	const struct backend *backend = check->backend;
	struct device *gpus[MAX_GPUS];
	struct error error;
	size_t n_gpus;

	if (backend->probe(gpus, &n_gpus, &error) == 0) {
		check_pass(check, "this process sees %zu GPU%s; the first is %s", n_gpus,
		           n_gpus == 1 ? "" : "s", gpus[0]->model);
		for (size_t i = 0; i < n_gpus; i++)
			gpus[i]->ops->free(gpus[i]);
	} else if (backend->is_absent()) {
		check_skip(check, "this process has no GPU: %s", error.message);
	} else {
		check_fail(check,
		           "the driver does not start in this process: %s. %s. After an update of "
		           "the driver, reboot",
		           error.message, backend->advice.no_access);
	}
}

/* Counts the daemon's faults of this backend, or of no known one, and gives the first. */
static size_t count_faults(const struct check *check, ProtobufCBinaryData *first)
{
	const Tcopy__Diagnosis *diagnosis = check->diagnosis;
	size_t count = 0;

	for (size_t i = 0; i < MIN(diagnosis->n_gpu_faults, diagnosis->n_gpu_fault_backends); i++) {
		ProtobufCBinaryData name = diagnosis->gpu_fault_backends[i];

		if ((name.len == 0 || backend_find(wire_chars(name), name.len) == check->backend) &&
		    count++ == 0)
			*first = diagnosis->gpu_faults[i];
	}
	return count;
}

void check_daemon_driver(struct check *check)
{
	const struct backend *backend = check->backend;
	ProtobufCBinaryData fault = { 0 };
	size_t n_faults = count_faults(check, &fault);
	struct welcome daemon;
	size_t n_gpus;

	link_get_welcome(&check->client->link, &daemon);
	n_gpus = welcome_of(&daemon, backend)->n_gpus;
	for (size_t i = 0; i < n_gpus; i++)
		FOR_EACH_SHARING(way, backend->sharings)
			json_array_append_new(
				check->further,
				json_sprintf("%s:%zu-%s", backend->name, i, sharing_name(way)));

	if (n_faults > 0)
		check_fail(check, "%.*s%s. Host tensors are not affected. %s. Then restart tcopyd",
		           (int)fault.len, wire_chars(fault),
		           n_faults > 1 ? " (the daemon's log has other GPUs' faults)" : "",
		           backend->advice.no_access);
	else if (n_gpus == 0)
		check_skip(check, "%s", welcome_of(&daemon, backend)->no_gpu.message);
	else
		check_pass(check, "the daemon serves %zu GPU%s", n_gpus, n_gpus == 1 ? "" : "s");
}

static struct text advise_other_ways(const struct check *check)
{
	const char *name = check->backend->name;
	struct text advice = { "" };

	FOR_EACH_SHARING(other, check->backend->sharings & ~(1U << check->way))
		text_append(&advice,
		            "If %s passes, use it alone: tcopyd --%s-sharing auto finds it, and "
		            "--%s-sharing %s insists. ",
		            sharing_name(other), name, name, sharing_name(other));
	return advice;
}

static void try_gpu(struct check *check, const struct device_id *id)
{
	const struct backend_advice *advice = &check->backend->advice;
	struct error error;

	if (round_trip(check->client, id, check->way, &error) == 0)
		check_pass(check, "data goes both ways through %s", device_id_text(id).chars);
	else if (error.code == ERROR_UNSUPPORTED)
		check_skip(check, "%s", error.message);
	else if (error.code == ERROR_OUT_OF_MEMORY)
		check_fail(check, "%s. " CHECK_FULL_ADVICE ". %s", error.message, advice->full);
	else
		check_fail(check, "GPU sharing by %s is unusable: %s. %s%s",
		           sharing_name(check->way), error.message, advise_other_ways(check).chars,
		           advice->no_sharing);
}

void check_gpu_round_trip(struct check *check)
{
	struct text name = { "" };
	struct device *device;
	struct device_id id;
	struct error error;

	text_append(&name, "%.*s", (int)strcspn(check->name, "-"), check->name);
	if (devices_resolve(check->client, name.chars, &id, &error) < 0)
		check_fail(check, "%s. `tcopyctl devices` lists the GPUs", error.message);
	else if (devices_open(check->client, &id, &device, &error) == 0)
		try_gpu(check, &id);
	else if (error.code == ERROR_NOT_FOUND)
		/* This process sees other GPUs, so this one is hidden on purpose. */
		check_skip(check, "%s", error.message);
	else
		check_fail(check, "%s. %s", error.message, check->backend->advice.no_access);
}
