#include "daemon/store/holdings.h"

#include "daemon/work/id.h"

void holdings_init(struct holdings *holdings)
{
	*holdings = (struct holdings){ .walk = id_next() };
}

static void add_storage(struct holdings *holdings, struct storage *storage, bool ends)
{
	bool counts = !storage->heap->key.borrowed &&
	              (!holdings->device || holdings->device == storage->heap->device);
	uint64_t n_bytes = counts ? storage->n_bytes : 0;

	holdings->n_steps++;
	if (tally_visit(&storage->tally, holdings->walk))
		holdings->n_bytes += n_bytes;
	if (ends && ++storage->tally.n_refs == storage->n_refs)
		holdings->n_exclusive_bytes += n_bytes;
}

static void add_bundle(struct holdings *holdings, struct bundle *bundle, bool ends)
{
	bool is_new = tally_visit(&bundle->tally, holdings->walk);
	bool is_last = ends && ++bundle->tally.n_refs == bundle->n_refs;

	for (size_t i = 0; (is_new || is_last) && i < bundle->n_entries; i++)
		add_storage(holdings, bundle->entries[i]->tensor->storage, is_last);
}

void holdings_add(struct holdings *holdings, const struct grant *grant, bool ends_with_client)
{
	struct edition *edition = grant->edition;

	if (grant->tensor)
		add_storage(holdings, grant->tensor->storage, ends_with_client);
	else
		add_bundle(holdings, grant->bundle, ends_with_client);

	if (edition && edition->walk != holdings->walk) {
		struct edition **list = edition->superseded ? &holdings->superseded
		                                            : &holdings->current;

		edition->walk = holdings->walk;
		edition->next_met = *list;
		*list = edition;
		holdings->n_editions++;
	}
}

uint64_t holdings_count_parked(const struct handles *handles, const struct device *device)
{
	size_t n_left = handles->n_parked;
	struct holdings holdings;

	holdings_init(&holdings);
	holdings.device = device;
	for (const struct handle *handle = table_first(&handles->table); n_left > 0;
	     handle = table_next(&handle->link)) {
		if (!handle->is_parked)
			continue;
		n_left--;
		add_storage(&holdings, handle->grant.tensor->storage, false);
	}
	return holdings.n_bytes;
}
