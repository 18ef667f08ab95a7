#include "client/transfer/parts.h"

#include <stdlib.h>

#include "client/memory/mapping.h"
#include "src/copy/execute.h"

struct mapped_segment {
	struct table_link link; /* by its id */
	tcopy_mapping *mapping; /* of one storage, and so of all the segment */
};

int parts_init(struct parts *parts, tcopy_client *client, tcopy_bundle *bundle, size_t count,
               struct error *error)
{
	struct part *items = calloc(count + 1, sizeof(*items));

	if (!items)
		return error_no_memory(error);

	*parts = (struct parts){ client, bundle, items, .count = count };
	return 0;
}

void parts_deinit(struct parts *parts)
{
	struct mapped_segment *mapped;

	while ((mapped = table_first(&parts->mapped))) {
		table_remove(&parts->mapped, &mapped->link);
		tcopy_unmap(mapped->mapping);
		free(mapped);
	}
	free(parts->items);
	*parts = (struct parts){ 0 };
}

struct part part_of_entry(const struct manifest *manifest, size_t entry)
{
	uint32_t storage = manifest_rows(manifest)[entry].storage;
	struct manifest_place place = manifest_places(manifest)[storage];

	return (struct part){ .n_bytes = manifest_storage_bytes(manifest)[storage],
		              .segment = manifest_segments(manifest)[place.segment].id,
		              .offset = place.offset,
		              .entry = (uint32_t)entry };
}

/* Unlike tcopy_map(), it maps the storage of a tensor with no elements too. */
static int map_storage(tcopy_client *client, tcopy_tensor tensor, tcopy_mapping **mappingp,
                       struct error *error)
{
	tcopy_mapping *mapping;
	struct import *import;
	struct handle *handle;

	if (handle_get(client, tensor, &handle, error) < 0)
		return -1;

	mapping = malloc(sizeof(*mapping));
	if ((mapping ? import_get(client, handle, &import, error) : error_no_memory(error)) < 0) {
		free(mapping);
		handle_put(client, handle);
		return -1;
	}
	mapping_init(mapping, client, handle, import);
	*mappingp = mapping;
	return 0;
}

static int map_segment(struct parts *parts, const struct part *part,
                       struct mapped_segment **mappedp, struct error *error)
{
	struct mapped_segment *mapped;
	tcopy_tensor tensor = part->tensor;

	if (!tensor.id &&
	    bundle_find(parts->bundle, manifest_key(&parts->bundle->keys->manifest, part->entry),
	                &tensor, error) < 0)
		return -1;

	mapped = calloc(1, sizeof(*mapped));
	if (!mapped)
		return error_no_memory(error);
	if (map_storage(parts->client, tensor, &mapped->mapping, error) < 0 ||
	    table_add(&parts->mapped, &mapped->link, &mapped->mapping->handle->segment,
	              sizeof(part->segment), error) < 0) {
		tcopy_unmap(mapped->mapping);
		free(mapped);
		return -1;
	}
	*mappedp = mapped;
	return 0;
}

int parts_map(struct parts *parts, struct part *part, struct error *error)
{
	struct mapped_segment *mapped = table_find(&parts->mapped, &part->segment,
	                                           sizeof(part->segment));

	if (!mapped && map_segment(parts, part, &mapped, error) < 0)
		return -1;

	part->device = mapped->mapping->import->memory.device;
	part->address = mapped->mapping->import->memory.address + part->offset;
	return 0;
}

int rows_copy(struct rows dst, struct rows src, int64_t n_rows, int64_t row_bytes,
              struct error *error)
{
	struct layout to, from;
	struct plan plan;

	if (device_is_host(dst.device) && device_is_host(src.device)) {
		for (int64_t i = 0; i < n_rows; i++)
			memcpy((char *)dst.address + i * dst.pitch,
			       (const char *)src.address + i * src.pitch, row_bytes);
		return 0;
	}

	to = (struct layout){ DTYPE_UINT8, 2, 0, { n_rows, row_bytes }, { dst.pitch, 1 }, 0 };
	from = (struct layout){ DTYPE_UINT8, 2, 0, { n_rows, row_bytes }, { src.pitch, 1 }, 0 };
	if (plan_copy(&(struct operand){ dst.device, dst.address, &to },
	              &(struct operand){ src.device, src.address, &from }, &plan, error) < 0)
		return -1;
	return execute_on_shared_streams(&plan, error);
}
