#include "daemon/store/handles.h"

#include <inttypes.h>

#include "daemon/work/id.h"
#include "daemon/work/pool.h"

struct version_count {
	struct table_link link;
	uint64_t version_id;
	size_t n_handles;
};

struct grant grant_ref(const struct grant *grant)
{
	object_ref(grant->object);
	version_ref(grant->version);
	return *grant;
}

void grant_unref(const struct grant *grant)
{
	object_unref(grant->object);
	version_unref(grant->version);
}

static int add_reading(struct handles *handles, struct version *version, struct error *error)
{
	struct version_count *count = table_find(&handles->readings, &version->id,
	                                         sizeof(version->id));

	if (!count) {
		count = pool_allocate(sizeof(*count));
		if (!count)
			return error_no_memory(error);
		*count = (struct version_count){ .version_id = version->id };
		if (table_add(&handles->readings, &count->link, &count->version_id,
		              sizeof(version->id), error) < 0) {
			pool_free(count);
			return -1;
		}
		version->n_readers++;
	}
	count->n_handles++;
	return 0;
}

static void drop_reading(struct handles *handles, struct version *version)
{
	struct version_count *count = table_find(&handles->readings, &version->id,
	                                         sizeof(version->id));

	if (--count->n_handles > 0)
		return;

	table_remove(&handles->readings, &count->link);
	pool_free(count);
	version->n_readers--;
	version_touch(version);
}

static void count_writer(const struct handle *handle, int change)
{
	struct tensor *tensor = tensor_of(handle->grant.object);

	if (handle->is_writer && tensor)
		storage_count_writer(tensor->storage, change);
	else if (handle->is_writer)
		handle_bundle(handle)->n_writers += (unsigned)change;
}

static int list_handle(struct handles *handles, struct handle *handle, struct version *version,
                       struct error *error)
{
	if (table_add(&handles->table, &handle->link, &handle->id, sizeof(handle->id), error) < 0)
		return -1;
	if (version && add_reading(handles, version, error) < 0) {
		table_remove(&handles->table, &handle->link);
		return -1;
	}
	return 0;
}

/* The handle has been charged for, and is refunded if this fails. */
static int add_paid(struct handles *handles, uint64_t id, const struct grant *grant,
                    uint32_t n_prepaid, struct handle **handlep, struct error *error)
{
	struct handle *handle = pool_allocate(sizeof(*handle));

	if (handle)
		*handle = (struct handle){ .id = id,
			                   .n_prepaid = n_prepaid,
			                   .is_writer = grant->writable };
	if (!handle || list_handle(handles, handle, grant->version, error) < 0) {
		account_refund(handles->account, ALLOWANCE_HANDLES, 1 + n_prepaid);
		pool_free(handle);
		return error_no_memory(error);
	}
	handle->grant = grant_ref(grant);
	count_writer(handle, 1);
	*handlep = handle;
	return 0;
}

int handles_add(struct handles *handles, const struct grant *grant, struct handle **handlep,
                struct error *error)
{
	if (account_charge(handles->account, ALLOWANCE_HANDLES, 1, error) < 0)
		return -1;
	return add_paid(handles, id_next(), grant, 0, handlep, error);
}

int handles_add_copy(struct handles *handles, const struct handle *original, struct error *error)
{
	struct handle *copy;

	if (account_charge(handles->account, ALLOWANCE_HANDLES, 1 + original->n_prepaid, error) < 0)
		return -1;
	return add_paid(handles, original->id, &original->grant, original->n_prepaid, &copy, error);
}

int handles_prepay(struct handles *handles, struct handle *handle, struct error *error)
{
	uint32_t n_entries = (uint32_t)bundle_count(handle_bundle(handle));

	if (account_charge(handles->account, ALLOWANCE_HANDLES, n_entries - handle->n_prepaid,
	                   error) < 0)
		return -1;
	handle->n_prepaid = n_entries;
	return 0;
}

static int take_entry(struct handles *handles, struct handle *from, size_t entry, uint64_t id,
                      struct handle **handlep, struct error *error)
{
	struct grant grant = from->grant;
	struct tensor *tensor;
	bool writable;
	int r = 0;

	if (table_find(&handles->table, &id, sizeof(id)))
		return error_set(error, ERROR_INVALID_ARGUMENT, "handle %" PRIu64 " is in use", id);
	if (bundle_get_tensor(handle_bundle(from), entry, &tensor, &writable, error) < 0)
		return -1;

	grant.object = &tensor->object;
	grant.writable &= writable;
	if (from->n_prepaid > 0)
		from->n_prepaid--;
	else
		r = account_charge(handles->account, ALLOWANCE_HANDLES, 1, error);
	if (r == 0)
		r = add_paid(handles, id, &grant, 0, handlep, error);
	tensor_unref(tensor);
	return r;
}

int handles_take_entries(struct handles *handles, struct handle *from, size_t first_entry,
                         size_t count, uint64_t first_id, struct handle **taken,
                         struct error *error)
{
	const struct bundle *bundle = handle_bundle(from);

	if (bundle->state != BUNDLE_SEALED)
		return error_set(error, ERROR_CONFLICT, "bundle %" PRIu64 " has not been read",
		                 from->id);
	if (first_entry > bundle_count(bundle) || count > bundle_count(bundle) - first_entry)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "%zu entries from number %zu are past the bundle's %zu", count,
		                 first_entry, bundle_count(bundle));
	if (first_id != 0 && (first_id < HANDLE_FIRST_CHOSEN || first_id > UINT64_MAX - count))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a handle that a client chooses lies between 2^63 and 2^64");

	for (size_t i = 0; i < count; i++) {
		if (take_entry(handles, from, first_entry + i, first_id ? first_id + i : id_next(),
		               &taken[i], error) == 0)
			continue;
		while (i > 0)
			handles_delete(handles, taken[--i]->id);
		return -1;
	}
	return 0;
}

/*
 * An unknown id that the client chose is taken for an earlier daemon's: it sends none that it
 * deleted.
 */
int handles_find(const struct handles *handles, uint64_t id, struct handle **handlep,
                 struct error *error)
{
	struct handle *handle = table_find(&handles->table, &id, sizeof(id));

	if (!handle && id != 0 && (id < id_first() || id >= HANDLE_FIRST_CHOSEN))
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

static int find_typed(const struct handles *handles, uint64_t id, const struct object_type *type,
                      struct handle **handlep, struct error *error)
{
	if (handles_find(handles, id, handlep, error) < 0)
		return -1;
	if ((*handlep)->grant.object->type != type)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "handle %" PRIu64 " is a %s's, not a %s's", id,
		                 (*handlep)->grant.object->type->name, type->name);
	return 0;
}

int handles_find_tensor(const struct handles *handles, uint64_t id, struct handle **handlep,
                        struct error *error)
{
	if (find_typed(handles, id, &tensor_type, handlep, error) < 0)
		return -1;
	return segment_check_lender(handle_tensor(*handlep)->storage->range.segment, error);
}

int handles_find_bundle(const struct handles *handles, uint64_t id, struct handle **handlep,
                        struct error *error)
{
	return find_typed(handles, id, &bundle_type, handlep, error);
}

void handles_park(struct handles *handles, uint64_t id)
{
	struct handle *handle = table_find(&handles->table, &id, sizeof(id));

	if (handle && tensor_of(handle->grant.object))
		handle->is_parked = true;
}

void handles_delete(struct handles *handles, uint64_t id)
{
	struct handle *handle = table_find(&handles->table, &id, sizeof(id));

	if (!handle)
		return;

	table_remove(&handles->table, &handle->link);
	account_refund(handles->account, ALLOWANCE_HANDLES, 1 + handle->n_prepaid);
	count_writer(handle, -1);
	if (handle->grant.version)
		drop_reading(handles, handle->grant.version);
	grant_unref(&handle->grant);
	pool_free(handle);
}
