#include "client/api/direct_copy.h"

#include "client/api/operand.h"
#include "client/copy/fence.h"
#include "client/copy/route.h"
#include "client/memory/parking.h"
#include "src/device/host/host.h"

struct side {
	struct handle *handle; /* NULL for an array */
	struct import *import;
	uintptr_t base;
	uint64_t storage; /* 0 for an array that is in no mapping */
	bool is_writable;
	struct layout layout;
};

static bool read_array(struct side *side, tcopy_client *client, const tcopy_operand *operand)
{
	struct array_place place;
	struct device *device;
	struct error error;

	side->handle = NULL;
	side->import = NULL;
	if (!operand->array)
		return true;
	if (operand->tensor.id != 0 || !array_is_on_host(operand->array) ||
	    array_read(client, operand->array, &device, &side->base, &side->layout, &error) < 0)
		return false;

	place = mappings_locate(side->base);
	side->storage = place.storage;
	side->is_writable = !place.is_read_only;
	return true;
}

static bool find_tensor_locked(struct side *side, tcopy_client *client,
                               const tcopy_operand *operand)
{
	if (operand->array)
		return true;

	side->handle = handle_find_locked(client, operand->tensor);
	if (!side->handle || !device_id_is_host(&side->handle->device))
		return false;
	side->import = import_find_locked(client, side->handle);
	return side->import && handle_origin(side->handle) >= side->import->first_handle;
}

static void hold_locked(struct side *side, tcopy_client *client)
{
	if (!side->handle)
		return;

	side->handle->n_refs++;
	import_use_locked(client, side->import);
	side->base = side->import->memory.address + side->handle->segment_offset;
	side->storage = side->handle->storage;
	side->is_writable = side->handle->writable;
	handle_get_layout(side->handle, &side->layout);
}

static bool hold_tensors(tcopy_client *client, const tcopy_pair *pair, struct side *dst,
                         struct side *src)
{
	bool are_found;

	pthread_mutex_lock(&client->lock);
	fences_forget_answered_locked(client);
	are_found = !client->sent.fences && !client->deferred.fences &&
	            find_tensor_locked(dst, client, &pair->destination) &&
	            find_tensor_locked(src, client, &pair->source);
	if (are_found) {
		hold_locked(dst, client);
		hold_locked(src, client);
	}
	pthread_mutex_unlock(&client->lock);
	return are_found;
}

static uint64_t origin_of(const struct side *side)
{
	return side->handle ? handle_origin(side->handle) : UINT64_MAX;
}

/* The planner would not see an overlap between two mappings of one storage. */
static bool copy_held(tcopy_client *client, const struct side *dst, const struct side *src)
{
	struct error error;
	struct plan plan;

	if (!dst->is_writable || (dst->storage == src->storage && dst->import != src->import) ||
	    plan_copy(&(struct operand){ client->host, dst->base, &dst->layout },
	              &(struct operand){ client->host, src->base, &src->layout }, &plan,
	              &error) != 0 ||
	    (dst->handle && src->handle && plan_bytes(&plan) > ROUTE_MAX_BYTES) ||
	    !link_is_calm(&client->link, MIN(origin_of(dst), origin_of(src))))
		return false;

	host_copy(&plan);
	return true;
}

static void release(struct side *side, tcopy_client *client)
{
	import_put(client, side->import);
	handle_put(client, side->handle);
}

bool direct_copy(tcopy_client *client, const tcopy_pair *pair)
{
	struct side dst, src;
	bool is_done;

	if ((pair->destination.array && pair->source.array) || parking_has_any() ||
	    !read_array(&dst, client, &pair->destination) ||
	    !read_array(&src, client, &pair->source) || !hold_tensors(client, pair, &dst, &src))
		return false;

	is_done = copy_held(client, &dst, &src);
	release(&dst, client);
	release(&src, client);
	return is_done;
}
