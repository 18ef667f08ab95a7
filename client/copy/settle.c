#include "client/copy/settle.h"

#include <stdlib.h>

#include "client/copy/fence.h"
#include "client/memory/devices.h"
#include "client/memory/import.h"

static int await_own_work(tcopy_client *client, const tcopy_entry *entries, size_t n_entries,
                          struct error *error)
{
	uint64_t *storages = reallocarray(NULL, n_entries + 1, sizeof(*storages));
	struct device *gpus[MAX_GPUS] = { 0 };
	size_t count = 0;
	int r;

	if (!storages)
		return error_no_memory(error);

	pthread_mutex_lock(&client->lock);
	for (size_t i = 0; i < n_entries; i++) {
		const struct handle *handle = handle_find_locked(client, entries[i].tensor);
		struct device *gpu = handle ? import_find_gpu_locked(client, handle) : NULL;

		if (handle)
			storages[count++] = handle->storage;
		if (gpu)
			gpus[gpu->index] = gpu;
	}
	pthread_mutex_unlock(&client->lock);

	r = fences_await_storages(client, storages, count, error);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(gpus); i++)
		if (gpus[i])
			r = devices_wait_for_stream(gpus[i], NULL, error);
	free(storages);
	return r;
}

static bool may_have_work(tcopy_client *client)
{
	return devices_have_gpus() || fences_are_pending(client);
}

int settle_bundle(tcopy_bundle *bundle, struct error *error)
{
	const tcopy_entry *entries = NULL;

	if (may_have_work(bundle->client) && bundle_list(bundle, &entries, error) < 0)
		return -1;
	return settle(bundle->client, entries, entries ? bundle_count(bundle) : 0, error);
}

int settle(tcopy_client *client, const tcopy_entry *entries, size_t n_entries, struct error *error)
{
	if (may_have_work(client) && await_own_work(client, entries, n_entries, error) < 0)
		return -1;
	return link_await_abandoned(&client->link, error);
}
