#include "daemon/store/movable.h"

#include <stdlib.h>

int bundle_homes_init(struct bundle_homes *homes, const struct bundle *bundle, struct error *error)
{
	const struct heap *last = NULL;
	struct home home;

	*homes = (struct bundle_homes){ .numbers = malloc(bundle->placement.n_segments + 1) };
	if (!homes->numbers)
		return error_no_memory(error);

	for (size_t i = 0; i < bundle->placement.n_segments; i++) {
		const struct heap *heap = bundle->homes && bundle->homes[i]
		                                  ? bundle->homes[i]
		                                  : bundle->placement.segments[i]->heap;

		if (heap != last)
			home = home_of_heap(heap);
		last = heap;
		home.is_written = manifest_segments(&bundle->manifest)[i].is_written != 0;
		if (homes_add(&homes->homes, &home, &homes->numbers[i], error) < 0)
			return -1;
	}
	return 0;
}

void bundle_homes_deinit(struct bundle_homes *homes)
{
	homes_deinit(&homes->homes);
	free(homes->numbers);
	homes->numbers = NULL;
}

int bundle_check_movable(const struct bundle *bundle, uid_t uid, struct error *error)
{
	struct bundle_homes homes;
	int r;

	if (bundle->placement.has_borrowed)
		return error_set(
			error, ERROR_INVALID_ARGUMENT,
			"borrowed memory can be neither evicted nor persistent: publish a copy");

	r = bundle_homes_init(&homes, bundle, error);
	for (size_t i = 0; r == 0 && i < homes.homes.count; i++)
		if (uid != 0 && homes.homes.list[i].ownership.owner != uid)
			r = error_set(error, ERROR_PERMISSION_DENIED,
			              "memory of uid %u can be neither evicted nor persistent "
			              "under a name "
			              "of uid %u: publish a copy",
			              homes.homes.list[i].ownership.owner, uid);
	bundle_homes_deinit(&homes);
	return r;
}

static void go_on(struct gpu_wait *wait, struct error *failure)
{
	struct awakening *awakening = CONTAINER_OF(wait, struct awakening, wait);
	const struct placement *placement = &awakening->bundle->placement;

	while (!failure && awakening->n_awake < placement->n_segments) {
		struct segment *segment = placement->segments[awakening->n_awake++];

		if (segment->is_dormant) {
			*wait = (struct gpu_wait){ .segment = segment, .done = go_on };
			devices_await(awakening->devices, segment->heap->device, wait);
			return;
		}
	}
	awakening->waiter->done(awakening->waiter, failure);
}

void awakening_start(struct awakening *awakening)
{
	awakening->n_awake = 0;
	go_on(&awakening->wait, NULL);
}
