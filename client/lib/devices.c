#include "client/lib/devices.h"

#include <stdio.h>

#include "src/device/cuda/private.h"

/* The driver's state is the whole process's, so this list is too. Once made, it never changes. */
static struct {
	pthread_mutex_t lock;
	struct device *list[CUDA_MAX_DEVICES];
	_Atomic size_t count;
} gpus = { .lock = PTHREAD_MUTEX_INITIALIZER };

static int probe_gpus(struct error *error)
{
	size_t count;
	int r = 0;

	pthread_mutex_lock(&gpus.lock);
	if (gpus.count == 0 && (r = cuda_probe(gpus.list, &count, error)) == 0)
		gpus.count = count;
	pthread_mutex_unlock(&gpus.lock);
	return r;
}

bool devices_have_gpus(void)
{
	return gpus.count > 0;
}

void devices_after_fork(void)
{
	pthread_mutex_init(&gpus.lock, NULL);
	gpus.count = 0;
}

int devices_open(tcopy_client *client, const struct device_id *id, struct device **devicep,
                 struct error *error)
{
	if (device_id_is_host(id)) {
		*devicep = client->host;
		return 0;
	}
	if (probe_gpus(error) < 0)
		return error_prefix(error, "cannot use %s in this process",
		                    device_id_text(id).chars);

	for (size_t i = 0; i < gpus.count; i++) {
		if (device_id_equal(&gpus.list[i]->id, id)) {
			*devicep = gpus.list[i];
			return 0;
		}
	}
	return error_set(error, ERROR_NOT_FOUND,
	                 "%s is not visible to this process: see CUDA_VISIBLE_DEVICES",
	                 device_id_text(id).chars);
}

static int resolve_ordinal(tcopy_client *client, size_t ordinal, struct device_id *id,
                           struct error *error)
{
	struct welcome daemon;
	size_t count;

	link_get_welcome(&client->link, &daemon);
	if (daemon.n_gpus == 0) {
		*error = daemon.no_gpu;
		return error_prefix(error, "cannot use cuda:%zu", ordinal);
	}
	if (!client->daemon_ordinals && probe_gpus(error) < 0)
		return error_prefix(error, "cannot use cuda:%zu in this process", ordinal);

	count = client->daemon_ordinals ? daemon.n_gpus : gpus.count;
	if (ordinal >= count)
		return error_set(error, ERROR_NOT_FOUND,
		                 "there is no cuda:%zu: the last GPU of %s is cuda:%zu", ordinal,
		                 client->daemon_ordinals ? "the daemon" : "this process",
		                 count - 1);

	*id = client->daemon_ordinals ? daemon.gpus[ordinal] : gpus.list[ordinal]->id;
	return 0;
}

int devices_resolve(tcopy_client *client, const char *string, struct device_id *id,
                    struct error *error)
{
	struct device_name name;

	if (device_name_parse(string ? string : "cpu", &name, error) < 0)
		return -1;
	if (name.ordinal >= 0)
		return resolve_ordinal(client, (size_t)name.ordinal, id, error);

	*id = name.id;
	return 0;
}

static int find_ordinal(tcopy_client *client, const struct device_id *id, int *ordinal,
                        struct error *error)
{
	struct welcome daemon;
	struct device *device;

	if (!client->daemon_ordinals || device_id_is_host(id)) {
		if (devices_open(client, id, &device, error) < 0)
			return -1;
		*ordinal = device->ordinal;
		return 0;
	}

	link_get_welcome(&client->link, &daemon);
	for (*ordinal = 0; *ordinal < (int)daemon.n_gpus; ++*ordinal)
		if (device_id_equal(&daemon.gpus[*ordinal], id))
			return 0;
	return error_set(error, ERROR_NOT_FOUND, "the daemon has no %s", device_id_text(id).chars);
}

tcopy_status tcopy_device_name(tcopy_client *client, const char *device,
                               char name[TCOPY_DEVICE_NAME_SIZE])
{
	struct device_id id;
	struct error error;
	int ordinal;

	if (api_require(client, &error) < 0 || api_require(device, &error) < 0 ||
	    api_require(name, &error) < 0 || devices_resolve(client, device, &id, &error) < 0 ||
	    find_ordinal(client, &id, &ordinal, &error) < 0)
		return api_return(-1, &error);

	snprintf(name, TCOPY_DEVICE_NAME_SIZE, "%.47s", device_ordinal_text(ordinal).chars);
	return TCOPY_OK;
}

tcopy_status tcopy_locate(const void *address, char name[TCOPY_DEVICE_NAME_SIZE])
{
	struct error error;
	int ordinal;

	if (api_require(address, &error) < 0 || api_require(name, &error) < 0 ||
	    cuda_locate((uintptr_t)address, &ordinal, &error) < 0)
		return api_return(-1, &error);

	snprintf(name, TCOPY_DEVICE_NAME_SIZE, "%.47s", device_ordinal_text(ordinal).chars);
	return TCOPY_OK;
}

int devices_wait_for_stream(struct device *gpu, void *stream, struct error *error)
{
	struct marker *marker;
	int r;

	if (cuda_marker_new(gpu, stream ? stream : CUDA_STREAM_LEGACY, &marker, error) < 0)
		return -1;
	r = cuda_marker_wait(marker, error);
	cuda_marker_free(marker);
	return r;
}

tcopy_status tcopy_stream_wait(tcopy_client *client, const char *device, void *stream)
{
	struct device_id id;
	struct error error;
	struct device *gpu;

	if (api_require(client, &error) < 0 || api_require(stream, &error) < 0 ||
	    devices_resolve(client, device, &id, &error) < 0 ||
	    devices_open(client, &id, &gpu, &error) < 0)
		return api_return(-1, &error);
	return api_return(devices_wait_for_stream(gpu, stream, &error), &error);
}
