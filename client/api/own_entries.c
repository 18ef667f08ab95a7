#include "client/api/own_entries.h"

#include <stdlib.h>

#include "client/api/api.h"
#include "client/objects/handle.h"

/* An unknown tensor is for the publish to refuse. */
static bool is_foreign(tcopy_client *client, tcopy_tensor tensor, uint32_t uid)
{
	const struct handle *handle;
	bool found;

	pthread_mutex_lock(&client->lock);
	handle = handle_find_locked(client, tensor);
	found = handle && handle->owner != uid;
	pthread_mutex_unlock(&client->lock);
	return found;
}

/* @operands has room for all. */
static int copy_foreign(struct own_entries *own, size_t n_entries, uint32_t uid,
                        tcopy_operand *operands, struct error *error)
{
	tcopy_put_options options = { .size = sizeof(options), .copying = TCOPY_COPY_ALWAYS };
	size_t count = 0;

	for (size_t i = 0; i < n_entries; i++)
		if (is_foreign(own->client, own->entries[i].tensor, uid))
			operands[count++].tensor = own->entries[i].tensor;
	if (api_check(tcopy_put(own->client, operands, count, &options, own->copies), error) < 0)
		return error_prefix(error, "cannot copy another user's tensors");

	for (size_t i = 0; i < n_entries && own->n_copies < count; i++)
		if (own->entries[i].tensor.id == operands[own->n_copies].tensor.id)
			own->entries[i].tensor = own->copies[own->n_copies++];
	return 0;
}

int own_entries_init(struct own_entries *own, const tcopy_entry *entries, size_t n_entries,
                     struct error *error)
{
	uint32_t uid = link_uid(&own->client->link);
	tcopy_operand *operands;
	size_t first = 0;
	int r;

	if (!entries || n_entries > WIRE_MAX_BUNDLE_ENTRIES)
		return 0;
	while (first < n_entries && !is_foreign(own->client, entries[first].tensor, uid))
		first++;
	if (first == n_entries)
		return 0;

	own->entries = calloc(n_entries, sizeof(*entries));
	own->copies = calloc(n_entries, sizeof(*own->copies));
	operands = calloc(n_entries, sizeof(*operands));
	r = own->entries && own->copies && operands ? 0 : error_no_memory(error);
	if (r == 0) {
		memcpy(own->entries, entries, n_entries * sizeof(*entries));
		r = copy_foreign(own, n_entries, uid, operands, error);
	}
	free(operands);
	return r;
}

void own_entries_deinit(struct own_entries *own)
{
	while (own->n_copies > 0)
		tcopy_delete(own->client, own->copies[--own->n_copies]);
	free(own->copies);
	free(own->entries);
}
