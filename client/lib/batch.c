#include "client/lib/batch.h"

#include <stdlib.h>

#include "client/lib/devices.h"
#include "client/lib/import.h"
#include "client/lib/mapping.h"
#include "client/lib/parking.h"

struct device remote_gpu;

static int end_init_array(struct end *end, tcopy_client *client, const tcopy_array *given,
                          struct error *error)
{
	struct device_id device;
	struct layout layout;
	tcopy_array array;
	struct span span;

	if (api_read_struct(&array, given, error) < 0 ||
	    layout_init(&layout, array.dtype, array.rank, array.shape, array.strides, 0, error) <
	            0 ||
	    layout_set_flags(&layout, array.conjugate, array.negate, error) < 0 ||
	    devices_resolve(client, array.device, &device, error) < 0 ||
	    devices_open(client, &device, &end->device, error) < 0)
		return -1;

	end->address = (uintptr_t)array.data;
	span = layout_span(&layout);
	if (span.end > span.begin &&
	    (api_require(array.data, error) < 0 ||
	     cuda_check_private(end->device, end->address + (uintptr_t)span.begin,
	                        (uint64_t)(span.end - span.begin), error) < 0))
		return -1;
	if (!device_is_host(end->device) && end->address % (uint64_t)dtype_size(layout.dtype) != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the GPU address %p is not aligned for %s", array.data,
		                 dtype_name(layout.dtype));

	end->dims = malloc((2 * layout.rank + 1) * sizeof(int64_t));
	if (!end->dims)
		return error_no_memory(error);
	end->layout = layout_pack(&layout, end->dims);
	end->place = mappings_locate(end->address);
	return 0;
}

int end_init(struct end *end, tcopy_client *client, const tcopy_operand *operand,
             struct error *error)
{
	*end = (struct end){ 0 };
	if (!operand->array && operand->tensor.id == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "an operand has neither a tensor nor an array");
	if (!operand->array)
		return handle_get(client, operand->tensor, &end->handle, error);
	if (operand->tensor.id != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "an operand has both a tensor and an array");
	return end_init_array(end, client, operand->array, error);
}

void end_deinit(struct end *end, tcopy_client *client)
{
	handle_put(client, end->handle);
	free(end->dims);
	*end = (struct end){ 0 };
}

void end_get_layout(const struct end *end, struct layout *layout)
{
	if (end->handle)
		handle_get_layout(end->handle, layout);
	else
		layout_unpack(&end->layout, end->dims, layout);
}

int end_compare(const struct end *a, const struct end *b)
{
	const struct end *ends[] = { a, b };
	const int64_t *dims[2];
	uint64_t keys[2][6];
	int order;

	for (size_t i = 0; i < 2; i++) {
		const struct handle *handle = ends[i]->handle;
		const struct packed_layout *layout = handle ? &handle->layout : &ends[i]->layout;

		keys[i][0] = layout->rank;
		keys[i][1] = layout->dtype;
		keys[i][2] = layout->flags;
		keys[i][3] = (uint64_t)layout->offset;
		keys[i][4] = handle ? handle->storage : ends[i]->address;
		keys[i][5] = (uintptr_t)ends[i]->device;
		dims[i] = handle ? handle->dims : ends[i]->dims;
	}
	order = memcmp(keys[0], keys[1], sizeof(keys[0]));
	return order ? order : memcmp(dims[0], dims[1], 2 * keys[0][0] * sizeof(int64_t));
}

const struct device_id *end_device_id(const struct end *end)
{
	return end->handle ? &end->handle->device : &end->device->id;
}

static struct operand operand_of(const struct end *end, struct device *device, uintptr_t base,
                                 struct layout *layout)
{
	end_get_layout(end, layout);
	return end->handle ? (struct operand){ device, base, layout }
	                   : (struct operand){ end->device, end->address, layout };
}

int pair_schedule(const struct pair *pair, bool reshape, struct device *device, uintptr_t base,
                  struct schedule *schedule, struct error *error)
{
	struct layout layouts[2];
	struct operand dst = operand_of(&pair->dst, device, base, &layouts[0]);
	struct operand src = operand_of(&pair->src, device, base, &layouts[1]);

	return schedule_init(schedule, &dst, &src, !pair->dst.handle || pair->dst.handle->writable,
	                     reshape, error);
}

int batch_init(struct batch *batch, tcopy_client *client, size_t max_pairs, bool reshape,
               struct error *error)
{
	*batch = (struct batch){ .client = client, .reshape = reshape };
	batch->pairs = reallocarray(NULL, MAX(max_pairs, 1), sizeof(*batch->pairs));
	return batch->pairs ? 0 : error_no_memory(error);
}

int batch_add(struct batch *batch, struct pair *pair, struct error *error)
{
	struct pair *added = &batch->pairs[batch->n_pairs++];
	struct schedule schedule;

	*added = *pair;
	*pair = (struct pair){ 0 };
	if (!added->dst.handle && !added->src.handle)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "both sides are arrays, but one must be a tensor");
	if (!added->dst.handle && added->dst.place.is_read_only)
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "the destination is the mapping of a read-only tensor");

	batch->has_arrays |= !added->dst.handle || !added->src.handle;
	return pair_schedule(added, batch->reshape, &remote_gpu, 0, &schedule, error);
}

static int compare_ids(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

void batch_sort_storages(struct batch *batch)
{
	qsort(batch->storages, batch->n_storages, sizeof(*batch->storages), compare_ids);
}

/* Pairs are ends side by side. */
static const struct end *end_at(const struct batch *batch, size_t i)
{
	return i % 2 ? &batch->pairs[i / 2].src : &batch->pairs[i / 2].dst;
}

static int list_storages(struct batch *batch, struct error *error)
{
	batch->storages = reallocarray(NULL, 2 * batch->n_pairs + 1, sizeof(*batch->storages));
	if (!batch->storages)
		return error_no_memory(error);

	for (size_t i = 0; i < 2 * batch->n_pairs; i++) {
		const struct end *end = end_at(batch, i);
		uint64_t storage = end->handle ? end->handle->storage : end->place.storage;

		if (storage)
			batch->storages[batch->n_storages++] = storage;
	}
	batch_sort_storages(batch);
	return 0;
}

static int add_marker(struct batch *batch, struct device *gpu, void *stream, struct error *error)
{
	if (!batch->markers &&
	    !(batch->markers = calloc(CUDA_MAX_DEVICES, sizeof(struct marker *))))
		return error_no_memory(error);
	if (cuda_marker_new(gpu, stream, &batch->markers[batch->n_markers], error) < 0)
		return -1;

	batch->n_markers++;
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
static int mark_default_streams(struct batch *batch, void *stream, struct error *error)
{
	uint64_t marked = 0;

	for (size_t i = 0; i < 2 * batch->n_pairs; i++) {
		const struct end *end = end_at(batch, i);
		struct device *gpu;

		if (device_id_is_host(end_device_id(end)) ||
		    (!stream && end->handle && !is_mapped_on_gpu(batch->client, end->handle)))
			continue;
		if (devices_open(batch->client, end_device_id(end), &gpu, error) < 0)
			return -1;
		if (!(marked >> gpu->ordinal & 1) &&
		    add_marker(batch, gpu, stream ? stream : CUDA_STREAM_LEGACY, error) < 0)
			return -1;
		marked |= UINT64_C(1) << gpu->ordinal;
	}
	return 0;
}

static int mark_streams(struct batch *batch, void *stream, struct error *error)
{
	if (stream && stream != CUDA_STREAM_LEGACY && stream != CUDA_STREAM_PER_THREAD)
		return add_marker(batch, NULL, stream, error);
	return mark_default_streams(batch, stream, error);
}

int batch_close(struct batch *batch, void *stream, struct error *error)
{
	if (list_storages(batch, error) < 0 || mark_streams(batch, stream, error) < 0)
		return -1;

	/* The batch may need no request, or make its requests on a runner. */
	return parking_release(error);
}

void batch_release(struct batch *batch)
{
	for (size_t i = 0; i < batch->n_pairs; i++) {
		end_deinit(&batch->pairs[i].dst, batch->client);
		end_deinit(&batch->pairs[i].src, batch->client);
	}
	for (size_t i = 0; i < batch->n_markers; i++)
		cuda_marker_free(batch->markers[i]);
	free(batch->pairs);
	free(batch->markers);
	batch->pairs = NULL;
	batch->markers = NULL;
	batch->n_pairs = 0;
	batch->n_markers = 0;
}

void batch_deinit(struct batch *batch)
{
	batch_release(batch);
	free(batch->storages);
}

bool batches_conflict(const struct batch *a, const struct batch *b)
{
	size_t i = 0;
	size_t j = 0;

	while (i < a->n_storages && j < b->n_storages) {
		if (a->storages[i] == b->storages[j])
			return true;
		if (a->storages[i] < b->storages[j])
			i++;
		else
			j++;
	}
	return false;
}
