#include "client/memory/parking.h"

#include <utlist.h>

#include "client/memory/import.h"
#include "client/memory/mapping.h"

/*
 * Both under the mappings' lock. The lists are by a GPU's index, and have each handle at most once.
 */
static tcopy_mapping *parked[MAX_GPUS];
static uint64_t n_parkings;
/* 1 << index for each list that is not empty, so that most calls need no lock. */
static _Atomic uint64_t occupied;

static _Thread_local bool keeps_parked;

static struct device *gpu_of_mapping(const tcopy_mapping *mapping)
{
	return mapping->import ? mapping->import->memory.device : mapping->gpu;
}

static void tell_handle(tcopy_mapping *mapping, bool is_parked)
{
	if (mapping->handle)
		handle_set_parked(mapping->client, mapping->handle, is_parked ? mapping : NULL);
}

void parking_add(tcopy_mapping *mapping)
{
	unsigned index = gpu_of_mapping(mapping)->index;
	tcopy_mapping *twin;

	mappings_lock();
	twin = mapping->handle ? mapping->handle->parked : NULL;
	(twin ? twin : mapping)->parked_at = ++n_parkings;
	if (!twin) {
		LL_PREPEND2(parked[index], mapping, next_parked);
		occupied |= UINT64_C(1) << index;
		tell_handle(mapping, true);
	}
	mappings_unlock();

	/* The twin holds the very same things. */
	if (twin)
		mapping_unref(mapping);
}

/* Takes off a GPU's list those that were parked no later than @latest. */
static tcopy_mapping *take_parked(unsigned index, uint64_t latest)
{
	tcopy_mapping *taken = NULL;

	mappings_lock();
	for (tcopy_mapping **link = &parked[index], *mapping; (mapping = *link);) {
		if (mapping->parked_at > latest) {
			link = &mapping->next_parked;
			continue;
		}
		*link = mapping->next_parked;
		tell_handle(mapping, false);
		LL_PREPEND2(taken, mapping, next_parked);
	}
	if (!parked[index])
		occupied &= ~(UINT64_C(1) << index);
	mappings_unlock();
	return taken;
}

/* The deletes are sent at once: the request that follows may be another client's. */
static void release_all(tcopy_mapping *mapping)
{
	while (mapping) {
		tcopy_client *client = client_ref(mapping->client);

		for (tcopy_mapping *next; mapping && mapping->client == client; mapping = next) {
			next = mapping->next_parked;
			mapping_unref(mapping);
		}
		link_poll(&client->link);
		client_unref(client);
	}
}

/* The list stays in place during the wait, so another thread's request cannot overtake it. */
static int release_on(unsigned index, struct error *error)
{
	struct device *gpu;
	uint64_t latest;

	mappings_lock();
	gpu = parked[index] ? gpu_of_mapping(parked[index]) : NULL;
	latest = n_parkings;
	mappings_unlock();

	/* A fatal error has ended the GPU's work too. */
	if (gpu && gpu->ops->quiesce(gpu, error) < 0 && !gpu->lost)
		return -1;
	release_all(take_parked(index, latest));
	return 0;
}

int parking_release_all(struct error *error)
{
	int r = 0;

	for (uint64_t left = occupied; left; left &= left - 1)
		if ((r == 0 || error->code != ERROR_CANCELLED) &&
		    release_on(__builtin_ctzll(left), error) < 0)
			r = -1;
	return r;
}

int parking_release(struct error *error)
{
	struct error cause;

	if (keeps_parked || parking_release_all(&cause) == 0 || cause.code != ERROR_CANCELLED)
		return 0;
	*error = cause;
	return -1;
}

bool parking_has_any(void)
{
	return occupied != 0;
}

void parking_after_fork(void)
{
	while (occupied)
		release_all(take_parked(__builtin_ctzll(occupied), UINT64_MAX));
}

bool parking_keep(bool keep)
{
	bool before = keeps_parked;

	keeps_parked = keep;
	return before;
}
