/* Whether the driver works on both sides, and whether GPU memory is shared between them. */
#include "client/checks/check.h"
#include "client/checks/round_trip.h"
#include "client/lib/devices.h"

#define ACCESS_ADVICE                                                                          \
	"See that nvidia-smi works there and CUDA_VISIBLE_DEVICES hides nothing; a container " \
	"needs --gpus all, and WSL needs /usr/lib/wsl/lib on the library path"
#define SHARING_ADVICE                                                                      \
	"A GPU in exclusive-process mode admits one process: set nvidia-smi -c DEFAULT. "   \
	"Containers need the same GPU and driver, and for ipc also --ipc=host --pid=host. " \
	"WSL and virtual GPUs may lack a way to share: update the driver"

void check_driver(struct check *check)
{
	struct device *gpus[CUDA_MAX_DEVICES];
	struct error error;
	size_t n_gpus;

	if (cuda_probe(gpus, &n_gpus, &error) == 0) {
		check_pass(check, "this process sees %zu GPU%s; the first is %s", n_gpus,
		           n_gpus == 1 ? "" : "s", gpus[0]->model);
		for (size_t i = 0; i < n_gpus; i++)
			gpus[i]->ops->free(gpus[i]);
	} else if (cuda_is_absent()) {
		check_skip(check, "this process has no GPU: %s", error.message);
	} else {
		check_fail(check,
		           "the driver does not start in this process: %s. " ACCESS_ADVICE
		           ". After an update of the driver, reboot",
		           error.message);
	}
}

void check_daemon_driver(struct check *check)
{
	const Tcopy__Diagnosis *diagnosis = check->diagnosis;
	struct welcome daemon;
	size_t n_gpus;

	link_get_welcome(&check->client->link, &daemon);
	n_gpus = daemon.n_gpus;
	for (size_t i = 0; i < n_gpus; i++)
		for (enum sharing way = SHARING_VMM; way <= SHARING_IPC; way++)
			json_array_append_new(check->further,
			                      json_sprintf("cuda:%zu-%s", i, sharing_name(way)));

	if (diagnosis->n_gpu_faults > 0)
		check_fail(check,
		           "%.*s%s. Host tensors are not affected. " ACCESS_ADVICE
		           ". Then restart tcopyd",
		           (int)diagnosis->gpu_faults[0].len, wire_chars(diagnosis->gpu_faults[0]),
		           diagnosis->n_gpu_faults > 1
		                   ? " (the daemon's log has other GPUs' faults)"
		                   : "");
	else if (n_gpus == 0)
		check_skip(check, "%s", daemon.no_gpu.message);
	else
		check_pass(check, "the daemon serves %zu GPU%s", n_gpus, n_gpus == 1 ? "" : "s");
}

static void try_gpu(struct check *check, const struct device_id *id, enum sharing way)
{
	const char *other = sharing_name(way == SHARING_VMM ? SHARING_IPC : SHARING_VMM);
	struct error error;

	if (round_trip(check->client, id, way, &error) == 0)
		check_pass(check, "data goes both ways through %s", device_id_text(id).chars);
	else if (error.code == ERROR_UNSUPPORTED)
		check_skip(check, "%s", error.message);
	else if (error.code == ERROR_OUT_OF_MEMORY)
		check_fail(check,
		           "%s. " CHECK_FULL_ADVICE "; nvidia-smi shows who else fills the GPU",
		           error.message);
	else
		check_fail(check,
		           "GPU sharing by %s is unusable: %s. If %s passes, use it alone: tcopyd "
		           "--cuda-sharing auto finds it, and --cuda-sharing %s "
		           "insists. " SHARING_ADVICE,
		           sharing_name(way), error.message, other, other);
}

static void check_round_trip(struct check *check, enum sharing way)
{
	struct text name = { "" };
	struct device *device;
	struct device_id id;
	struct error error;

	text_append(&name, "%.*s", (int)strcspn(check->name, "-"), check->name);
	if (devices_resolve(check->client, name.chars, &id, &error) < 0)
		check_fail(check, "%s. `tcopyctl devices` lists the GPUs", error.message);
	else if (devices_open(check->client, &id, &device, &error) == 0)
		try_gpu(check, &id, way);
	else if (error.code == ERROR_NOT_FOUND)
		/* It sees other GPUs, so this one is hidden on purpose. */
		check_skip(check, "%s", error.message);
	else
		check_fail(check, "%s. " ACCESS_ADVICE, error.message);
}

void check_vmm_round_trip(struct check *check)
{
	check_round_trip(check, SHARING_VMM);
}

void check_ipc_round_trip(struct check *check)
{
	check_round_trip(check, SHARING_IPC);
}
