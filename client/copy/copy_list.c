#include "client/copy/copy_list.h"

#include <stdlib.h>

#include "client/memory/devices.h"
#include "client/memory/parking.h"

int copy_list_init(struct copy_list *copies, tcopy_client *client, size_t max_pairs, bool reshape,
                   struct error *error)
{
	*copies = (struct copy_list){ .client = client, .reshape = reshape };
	copies->pairs = reallocarray(NULL, MAX(max_pairs, 1), sizeof(*copies->pairs));
	return copies->pairs ? 0 : error_no_memory(error);
}

int copy_list_add(struct copy_list *copies, struct pair *pair, struct error *error)
{
	struct pair *added = &copies->pairs[copies->n_pairs++];
	struct schedule schedule;

	*added = *pair;
	*pair = (struct pair){ 0 };
	if (!added->dst.handle && !added->src.handle)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "both sides are arrays, but one must be a tensor");
	if (!added->dst.handle && added->dst.place.is_read_only)
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "the destination is the mapping of a read-only tensor");

	copies->has_arrays |= !added->dst.handle || !added->src.handle;
	return pair_schedule(added, copies->reshape, &remote_gpu, 0, &schedule, error);
}

/* Pairs are ends side by side. */
static const struct end *end_at(const struct copy_list *copies, size_t i)
{
	return i % 2 ? &copies->pairs[i / 2].src : &copies->pairs[i / 2].dst;
}

static int list_storages(struct copy_list *copies, struct error *error)
{
	copies->storages = reallocarray(NULL, 2 * copies->n_pairs + 1, sizeof(*copies->storages));
	if (!copies->storages)
		return error_no_memory(error);

	for (size_t i = 0; i < 2 * copies->n_pairs; i++) {
		const struct end *end = end_at(copies, i);
		uint64_t storage = end->handle ? end->handle->storage : end->place.storage;

		if (storage)
			copies->storages[copies->n_storages++] = storage;
	}
	return 0;
}

static int add_marker(struct copy_list *copies, const struct backend *backend, struct device *gpu,
                      void *stream, struct error *error)
{
	if (!copies->markers && !(copies->markers = calloc(MAX_GPUS, sizeof(struct marker *))))
		return error_no_memory(error);
	if (marker_new(backend, gpu, stream, &copies->markers[copies->n_markers], error) < 0)
		return -1;

	copies->n_markers++;
	return 0;
}

static bool is_mapped_on_gpu(tcopy_client *client, const struct handle *handle)
{
	bool is_mapped;

	pthread_mutex_lock(&client->lock);
	is_mapped = import_find_gpu_locked(client, handle) != NULL;
	pthread_mutex_unlock(&client->lock);
	return is_mapped;
}

/* Each GPU has default streams of its own. */
static int mark_default_streams(struct copy_list *copies, void *stream, struct error *error)
{
	uint64_t marked = 0;

	for (size_t i = 0; i < 2 * copies->n_pairs; i++) {
		const struct end *end = end_at(copies, i);
		struct device *gpu;

		if (device_id_is_host(end_device_id(end)) ||
		    (!stream && end->handle && !is_mapped_on_gpu(copies->client, end->handle)))
			continue;
		if (devices_open(copies->client, end_device_id(end), &gpu, error) < 0)
			return -1;
		if (backend_has_markers(gpu->backend) && !(marked >> gpu->index & 1) &&
		    add_marker(copies, gpu->backend, gpu, stream, error) < 0)
			return -1;
		marked |= UINT64_C(1) << gpu->index;
	}
	return 0;
}

/*
 * A stream does not say whose it is. It is taken for that of the first GPU involved whose backend
 * has streams, or else of any GPU involved, or else of the default backend.
 */
static const struct backend *find_stream_backend(const struct copy_list *copies)
{
	const struct backend *chosen = backend_default();
	struct welcome daemon;

	link_get_welcome(&copies->client->link, &daemon);
	for (size_t i = 0; i < 2 * copies->n_pairs; i++) {
		const struct end *end = end_at(copies, i);
		const struct backend *backend;

		if (device_id_is_host(end_device_id(end)))
			continue;
		backend = end->handle ? welcome_find(&daemon, end_device_id(end)).backend
		                      : end->device->backend;
		if (backend && backend_has_markers(backend))
			return backend;
		chosen = backend ? backend : chosen;
	}
	return chosen;
}

static int mark_streams(struct copy_list *copies, void *stream, struct error *error)
{
	const struct backend *backend = stream ? find_stream_backend(copies) : NULL;

	if (backend && backend_check_markers(backend, error) < 0)
		return -1;
	if (!stream_is_default(stream))
		return add_marker(copies, backend, NULL, stream, error);
	return mark_default_streams(copies, stream, error);
}

int copy_list_close(struct copy_list *copies, void *stream, struct error *error)
{
	copies->stream = stream;
	if (list_storages(copies, error) < 0 || mark_streams(copies, stream, error) < 0)
		return -1;

	/* The copy list may need no request, or make its requests on a runner. */
	return parking_release(error);
}

void copy_list_release(struct copy_list *copies)
{
	/* Unmapping what a queued kernel will touch would ruin the program's context. */
	for (size_t i = 0; !copies->is_queued && i < copies->n_pairs; i++) {
		end_deinit(&copies->pairs[i].dst, copies->client);
		end_deinit(&copies->pairs[i].src, copies->client);
	}
	for (size_t i = 0; i < copies->n_markers; i++)
		marker_free(copies->markers[i]);
	free(copies->pairs);
	free(copies->markers);
	copies->pairs = NULL;
	copies->markers = NULL;
	copies->n_pairs = 0;
	copies->n_markers = 0;
}

void copy_list_deinit(struct copy_list *copies)
{
	copy_list_release(copies);
	free(copies->storages);
}
