#include "client/memory/devices.h"

/* A driver's state is the whole process's, so this list is too. It only grows, under the lock. */
static struct {
	pthread_mutex_t lock;
	struct device *list[MAX_GPUS]; /* each is at its index */
	_Atomic size_t count;
	bool is_probed[MAX_BACKENDS];
} gpus = { .lock = PTHREAD_MUTEX_INITIALIZER };

static int probe_locked(const struct backend *backend, struct error *error)
{
	struct device *found[MAX_GPUS];
	size_t count = gpus.count;
	size_t n_found;

	if (backend->probe(found, &n_found, error) < 0)
		return -1;

	for (size_t i = 0; i < n_found; i++) {
		if (count == MAX_GPUS) {
			found[i]->ops->free(found[i]);
			continue;
		}
		found[i]->index = (unsigned)count;
		gpus.list[count++] = found[i];
	}
	gpus.count = count;
	gpus.is_probed[backend_index(backend)] = true;
	return 0;
}

/* Adds a backend's GPUs to the list, unless they are there. */
static int probe_gpus(const struct backend *backend, struct error *error)
{
	int r;

	pthread_mutex_lock(&gpus.lock);
	r = gpus.is_probed[backend_index(backend)] ? 0 : probe_locked(backend, error);
	pthread_mutex_unlock(&gpus.lock);
	return r;
}

static struct device *find_probed(const struct device_id *id)
{
	for (size_t i = 0, count = gpus.count; i < count; i++)
		if (device_id_equal(&gpus.list[i]->id, id))
			return gpus.list[i];
	return NULL;
}

struct device *devices_find_started(const struct device_id *id)
{
	struct device *gpu = find_probed(id);

	return gpu && gpu->is_started && !gpu->lost && !device_is_forked(gpu) ? gpu : NULL;
}

struct device *devices_first_gpu(void)
{
	struct error there_is_none;

	if (probe_gpus(backend_default(), &there_is_none) < 0)
		return NULL;
	for (size_t i = 0; i < gpus.count; i++)
		if (gpus.list[i]->backend == backend_default())
			return gpus.list[i];
	return NULL;
}

bool devices_have_gpus(void)
{
	return gpus.count > 0;
}

void devices_after_fork(void)
{
	pthread_mutex_init(&gpus.lock, NULL);
	gpus.count = 0;
	memset(gpus.is_probed, 0, sizeof(gpus.is_probed));
}

static int open_in(const struct backend *backend, const struct device_id *id,
                   struct device **devicep, struct error *error)
{
	struct device *gpu;

	if (probe_gpus(backend, error) < 0)
		return error_prefix(error, "cannot use %s in this process",
		                    device_id_text(id).chars);

	gpu = find_probed(id);
	if (gpu) {
		*devicep = gpu;
		return 0;
	}
	error_set(error, ERROR_NOT_FOUND, "%s is not visible to this process",
	          device_id_text(id).chars);
	if (backend->visible_variable)
		error_append(error, ": see %s", backend->visible_variable);
	return -1;
}

int devices_open(tcopy_client *client, const struct device_id *id, struct device **devicep,
                 struct error *error)
{
	struct device *device = device_id_is_host(id) ? client->host : find_probed(id);
	const struct backend *owner;
	struct welcome daemon;
	struct error later;

	if (device) {
		*devicep = device;
		return 0;
	}

	link_get_welcome(&client->link, &daemon);
	owner = welcome_find(&daemon, id).backend;
	if (owner)
		return open_in(owner, id, devicep, error);

	/* The daemon does not serve this GPU, so any backend may have it. */
	FOR_EACH_GPU_BACKEND(backend)
		if (open_in(backend, id, devicep, backend == backend_default() ? error : &later) ==
		    0)
			return 0;
	return -1;
}

static int refuse_ordinal(const struct device_name *name, const char *whose, size_t count,
                          struct error *error)
{
	return error_set(error, ERROR_NOT_FOUND, "there is no %s: the last GPU of %s is %s:%zu",
	                 device_name_text(name).chars, whose, name->backend->name, count - 1);
}

static int resolve_own_ordinal(const struct device_name *name, struct device_id *id,
                               struct error *error)
{
	size_t count = 0;

	if (probe_gpus(name->backend, error) < 0)
		return error_prefix(error, "cannot use %s in this process",
		                    device_name_text(name).chars);

	for (size_t i = 0; i < gpus.count; i++) {
		if (gpus.list[i]->backend == name->backend && count++ == (size_t)name->ordinal) {
			*id = gpus.list[i]->id;
			return 0;
		}
	}
	return refuse_ordinal(name, "this process", count, error);
}

static int resolve_ordinal(tcopy_client *client, const struct device_name *name,
                           struct device_id *id, struct error *error)
{
	const struct welcome_backend *served;
	struct welcome daemon;

	link_get_welcome(&client->link, &daemon);
	served = welcome_of(&daemon, name->backend);
	if (served->n_gpus == 0) {
		*error = served->no_gpu;
		return error_prefix(error, "cannot use %s", device_name_text(name).chars);
	}
	if (!client->daemon_ordinals)
		return resolve_own_ordinal(name, id, error);
	if ((size_t)name->ordinal >= served->n_gpus)
		return refuse_ordinal(name, "the daemon", served->n_gpus, error);

	*id = daemon.gpus[served->first + (size_t)name->ordinal];
	return 0;
}

int devices_resolve(tcopy_client *client, const char *string, struct device_id *id,
                    struct error *error)
{
	struct device_name name;

	if (device_name_parse(string ? string : "cpu", &name, error) < 0)
		return -1;
	if (name.backend)
		return resolve_ordinal(client, &name, id, error);

	*id = name.id;
	return 0;
}

int devices_find_name(tcopy_client *client, const struct device_id *id, struct text *name,
                      struct error *error)
{
	struct device_name served;
	struct welcome daemon;
	struct device *device;

	if (!client->daemon_ordinals || device_id_is_host(id)) {
		if (devices_open(client, id, &device, error) < 0)
			return -1;
		*name = device_text(device);
		return 0;
	}

	link_get_welcome(&client->link, &daemon);
	served = welcome_find(&daemon, id);
	if (!served.backend)
		return error_set(error, ERROR_NOT_FOUND, "the daemon has no %s",
		                 device_id_text(id).chars);
	*name = device_name_text(&served);
	return 0;
}

int devices_wait_for_stream(struct device *gpu, void *stream, struct error *error)
{
	const struct backend *backend = device_is_host(gpu) ? backend_default() : gpu->backend;
	struct marker *marker;
	int r;

	if (!stream && !backend_has_markers(backend))
		return 0;
	if (marker_new(backend, gpu, stream, &marker, error) < 0)
		return -1;
	r = marker_wait(marker, error);
	marker_free(marker);
	return r;
}
