#include "daemon/store/handles.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/work/id.h"

struct grant grant_ref(const struct grant *grant)
{
	if (grant->tensor)
		tensor_ref(grant->tensor);
	else
		bundle_ref(grant->bundle);
	edition_ref(grant->edition);
	return *grant;
}

void grant_unref(const struct grant *grant)
{
	tensor_unref(grant->tensor);
	bundle_unref(grant->bundle);
	edition_unref(grant->edition);
}

static int add(struct handles *handles, uint64_t id, const struct grant *grant,
               struct handle **handlep, struct error *error)
{
	struct handle *handle;

	if (account_charge(handles->account, ALLOWANCE_HANDLES, 1, error) < 0)
		return -1;

	handle = malloc(sizeof(*handle));
	if (handle)
		*handle = (struct handle){ .id = id };
	if (!handle ||
	    table_add(&handles->table, &handle->link, &handle->id, sizeof(id), error) < 0) {
		account_refund(handles->account, ALLOWANCE_HANDLES, 1);
		free(handle);
		return error_no_memory(error);
	}
	handle->grant = grant_ref(grant);
	*handlep = handle;
	return 0;
}

int handles_add(struct handles *handles, const struct grant *grant, struct handle **handlep,
                struct error *error)
{
	return add(handles, id_next(), grant, handlep, error);
}

static bool holds_borrowed(const struct grant *grant)
{
	return grant->tensor ? grant->tensor->storage->heap->key.borrowed
	                     : grant->bundle->has_borrowed;
}

int handles_clone(struct handles *copy, const struct handles *original, struct error *error)
{
	struct handle *added;

	for (const struct handle *handle = table_first(&original->table); handle;
	     handle = table_next(&handle->link)) {
		if (!holds_borrowed(&handle->grant) &&
		    add(copy, handle->id, &handle->grant, &added, error) < 0)
			return -1;
	}
	return 0;
}

int handles_find(const struct handles *handles, uint64_t id, struct handle **handlep,
                 struct error *error)
{
	struct handle *handle = table_find(&handles->table, &id, sizeof(id));

	if (!handle && id != 0 && id < id_first())
		return error_set(error, ERROR_DISCONNECTED,
		                 "handle %" PRIu64
		                 " is from before the daemon restarted: open its name again",
		                 id);
	if (!handle)
		return error_set(error, ERROR_NOT_FOUND,
		                 "unknown handle %" PRIu64
		                 ": it was deleted, or belongs to another connection",
		                 id);
	*handlep = handle;
	return 0;
}

int handles_find_tensor(const struct handles *handles, uint64_t id, struct handle **handlep,
                        struct error *error)
{
	if (handles_find(handles, id, handlep, error) < 0)
		return -1;
	if (!(*handlep)->grant.tensor)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "handle %" PRIu64 " is a bundle's, not a tensor's", id);
	return storage_check_lender((*handlep)->grant.tensor->storage, error);
}

int handles_find_bundle(const struct handles *handles, uint64_t id, struct handle **handlep,
                        struct error *error)
{
	if (handles_find(handles, id, handlep, error) < 0)
		return -1;
	if (!(*handlep)->grant.bundle)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "handle %" PRIu64 " is a tensor's, not a bundle's", id);
	return 0;
}

static void handle_free(struct handles *handles, struct handle *handle)
{
	handles->n_parked -= handle->is_parked;
	table_remove(&handles->table, &handle->link);
	account_refund(handles->account, ALLOWANCE_HANDLES, 1);
	grant_unref(&handle->grant);
	free(handle);
}

void handles_park(struct handles *handles, uint64_t id)
{
	struct handle *handle = table_find(&handles->table, &id, sizeof(id));

	if (handle && handle->grant.tensor && !handle->is_parked) {
		handle->is_parked = true;
		handles->n_parked++;
	}
}

void handles_delete(struct handles *handles, uint64_t id)
{
	struct handle *handle = table_find(&handles->table, &id, sizeof(id));

	if (handle)
		handle_free(handles, handle);
}

void handles_deinit(struct handles *handles)
{
	struct handle *handle;

	while ((handle = table_first(&handles->table)))
		handle_free(handles, handle);
}
