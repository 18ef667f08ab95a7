#include "client/memory/import.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "client/memory/devices.h"
#include "src/device/host/private_pages.h"

#define IDLE_MS 2000
#define MAX_IDLE 128

static uint64_t drawn_mark;

static void draw_mark(void)
{
	if (getentropy(&drawn_mark, sizeof(drawn_mark)) < 0)
		drawn_mark = (uint64_t)now_ns();
}

uint64_t import_process_mark(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, draw_mark);
	return drawn_mark + (uint64_t)getpid();
}

static void return_lease(tcopy_client *client, const struct import *import)
{
	pthread_mutex_lock(&client->lock);
	link_queue_unmap(&client->link, import->key.segment, import->first_handle);
	client->n_leases--;
	janitor_wake(&client->janitor);
	pthread_mutex_unlock(&client->lock);
}

/* Without the lock: unmapping can take long. The daemon hears of it only afterwards. */
static void import_free(tcopy_client *client, struct import *import)
{
	if (!import)
		return;

	if (import->is_private)
		private_pages_unmap(import->memory.address, import->begin, import->end);
	else if (!import->is_own)
		import->memory.device->ops->release(&import->memory);
	return_lease(client, import);
	free(import);
}

static int map_export(struct import *import, struct device *device, const struct exchange *exchange,
                      struct error *error)
{
	struct memory_export export;

	if (exchange->fd == FRAME_LOST_FD)
		return error_errno(error, EMFILE, "cannot receive a segment");
	if (wire_to_export(exchange->reply->exported, exchange->fd, &export, error) < 0)
		return -1;
	if (import->is_private) {
		import->memory = (struct memory){ .device = device, .imported = true };
		return private_pages_map(export.fd, import->begin, import->end,
		                         &import->memory.address, error);
	}
	import->is_own = exchange->reply->exported->own_address != 0;
	if (import->is_own) {
		import->memory = (struct memory){ device, exchange->reply->exported->own_address,
			                          true, export };
		return 0;
	}
	return device->ops->import(device, &export, import->key.writable, &import->memory, error);
}

static int lease_and_map(tcopy_client *client, const struct handle *handle, struct device *device,
                         struct import *import, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Map map = TCOPY__MAP__INIT;
	struct exchange exchange = { 0 };
	int r;

	map.handle = handle->id;
	map.process = handle->borrowed ? import_process_mark() : 0;
	WIRE_SET_REQUEST(&request, MAP, map, &map);
	/* If the connection ends after this, the next one refuses the handle. */
	import->first_handle = link_first_handle(&client->link);
	r = link_call(&client->link, &request, TCOPY__REPLY__KIND_EXPORTED, &exchange, error);
	client->n_leases += r >= 0;
	if (r >= 0 && (r = map_export(import, device, &exchange, error)) < 0)
		return_lease(client, import);
	exchange_deinit(&client->link, &exchange);
	return r;
}

int import_map_private(tcopy_client *client, const struct handle *handle, struct import *import,
                       struct error *error)
{
	return lease_and_map(client, handle, client->host, import, error);
}

static int import_new(tcopy_client *client, const struct handle *handle, struct device *device,
                      struct import **importp, struct error *error)
{
	struct import *import = calloc(1, sizeof(*import));

	if (!import)
		return error_no_memory(error);

	import->key = (struct import_key){ handle->segment, handle->writable };
	if (lease_and_map(client, handle, device, import, error) < 0) {
		free(import);
		return -1;
	}
	*importp = import;
	return 0;
}

/* There must be one. */
static struct import *oldest_idle(const tcopy_client *client)
{
	return CONTAINER_OF(client->idle_imports, struct import, idle);
}

static void leave_idle(tcopy_client *client, struct import *import)
{
	DL_DELETE(client->idle_imports, &import->idle);
	client->n_idle_imports--;
}

struct import *import_find_locked(tcopy_client *client, const struct handle *handle)
{
	struct import_key key = { handle->segment, handle->writable };

	return table_find(&client->imports, &key, sizeof(key));
}

void import_use_locked(tcopy_client *client, struct import *import)
{
	if (import->n_users++ == 0)
		leave_idle(client, import);
}

static struct import *use_locked(tcopy_client *client, const struct handle *handle)
{
	struct import *import = import_find_locked(client, handle);

	if (import)
		import_use_locked(client, import);
	return import;
}

bool import_note_use_locked(tcopy_client *client, const struct handle *handle, int64_t time_ns)
{
	struct segment_use *use = client->uses;

	for (size_t i = 1; i < CLIENT_MAX_USES && use->segment != handle->segment; i++)
		if (client->uses[i].segment == handle->segment ||
		    client->uses[i].last_ns < use->last_ns)
			use = &client->uses[i];
	if (use->segment != handle->segment || time_ns - use->last_ns > IDLE_MS * INT64_C(1000000))
		*use = (struct segment_use){ handle->segment, time_ns, time_ns };
	use->last_ns = time_ns;
	return use->first_ns < time_ns;
}

int import_get(tcopy_client *client, const struct handle *handle, struct import **importp,
               struct error *error)
{
	struct import *import;
	struct import *fresh;
	struct device *device;

	/*
	 * A cached import would hide that the memory is no longer there, or that it is a
	 * parent's.
	 */
	if (devices_open(client, &handle->device, &device, error) < 0 ||
	    handle_check_lender(client, handle, error) < 0)
		return -1;

	pthread_mutex_lock(&client->lock);
	import = use_locked(client, handle);
	pthread_mutex_unlock(&client->lock);

	if (!import) {
		if (import_new(client, handle, device, &fresh, error) < 0)
			return -1;

		/* Another thread may have been quicker. */
		pthread_mutex_lock(&client->lock);
		import = use_locked(client, handle);
		if (!import && table_add(&client->imports, &fresh->link, &fresh->key,
		                         sizeof(fresh->key), error) == 0) {
			import = fresh;
			import->n_users = 1;
		}
		pthread_mutex_unlock(&client->lock);
		if (import != fresh)
			import_free(client, fresh);
		if (!import)
			return -1;
	}
	/* Only a mapping from a handle's own time has kept its bytes from being reused. */
	if (handle_origin(handle) < import->first_handle) {
		import_put(client, import);
		return error_set(
			error, ERROR_DISCONNECTED,
			"the tensor is from before the daemon restarted: open its name again");
	}
	*importp = import;
	return 0;
}

/* Takes an import out of the cache, if there is one and it is idle. */
static struct import *evict_locked(tcopy_client *client, struct import *import)
{
	if (!import || import->n_users > 0)
		return NULL;

	leave_idle(client, import);
	table_remove(&client->imports, &import->link);
	return import;
}

void import_put(tcopy_client *client, struct import *import)
{
	struct import *evicted = NULL;

	if (!import)
		return;

	pthread_mutex_lock(&client->lock);
	if (import->is_private) {
		evicted = --import->n_users == 0 ? import : NULL;
	} else if (--import->n_users == 0 && client->is_disconnected) {
		table_remove(&client->imports, &import->link);
		evicted = import;
	} else if (import->n_users == 0) {
		import->idle.since_ms = now_ms();
		DL_APPEND(client->idle_imports, &import->idle);
		client->n_idle_imports++;
		/* Dropping an array calls no driver: the janitor frees a GPU's import. */
		if (client->n_idle_imports > MAX_IDLE &&
		    device_is_host(oldest_idle(client)->memory.device))
			evicted = evict_locked(client, oldest_idle(client));
		janitor_wake(&client->janitor);
	}
	pthread_mutex_unlock(&client->lock);
	import_free(client, evicted);
}

struct device *import_find_gpu_locked(tcopy_client *client, const struct handle *handle)
{
	struct import_key key = { handle->segment, false };

	if (device_id_is_host(&handle->device))
		return NULL;
	for (; key.writable <= 1; key.writable++) {
		const struct import *import = table_find(&client->imports, &key, sizeof(key));

		if (import && import->n_users > 0 && !device_is_forked(import->memory.device))
			return import->memory.device;
	}
	return NULL;
}

static void drop_idle_since(tcopy_client *client, int64_t latest_ms)
{
	pthread_mutex_lock(&client->lock);
	while (client->idle_imports &&
	       (client->idle_imports->since_ms <= latest_ms || client->n_idle_imports > MAX_IDLE)) {
		struct import *import = evict_locked(client, oldest_idle(client));

		pthread_mutex_unlock(&client->lock);
		import_free(client, import);
		pthread_mutex_lock(&client->lock);
	}
	pthread_mutex_unlock(&client->lock);
}

void imports_tidy(tcopy_client *client)
{
	struct import_key key;

	while ((key.segment = link_take_recall(&client->link)) != 0) {
		for (key.writable = 0; key.writable <= 1; key.writable++) {
			struct import *import;

			pthread_mutex_lock(&client->lock);
			import = evict_locked(client,
			                      table_find(&client->imports, &key, sizeof(key)));
			pthread_mutex_unlock(&client->lock);
			import_free(client, import);
		}
	}
	drop_idle_since(client, now_ms() - IDLE_MS);
}

void imports_drop_idle(tcopy_client *client)
{
	drop_idle_since(client, INT64_MAX);
}

void imports_stop_caching(tcopy_client *client)
{
	pthread_mutex_lock(&client->lock);
	client->is_disconnected = true;
	pthread_mutex_unlock(&client->lock);
	imports_drop_idle(client);
}
