#include "daemon/devices/home.h"

#include <stdio.h>
#include <stdlib.h>

struct home home_of_heap(const struct heap *heap)
{
	bool is_usual = heap->key.sharing == allocator_of(heap)->sharing;
	struct home home = { .device = heap->device->id,
		             .ownership = heap->key.ownership,
		             .sharing = is_usual ? SHARING_AUTO : heap->key.sharing,
		             .pinned = heap->key.pinned != 0 };

	snprintf(home.device_name, sizeof(home.device_name), "%.*s",
	         (int)sizeof(home.device_name) - 1, device_text(heap->device).chars);
	return home;
}

static bool are_alike(const struct home *a, const struct home *b)
{
	return device_id_equal(&a->device, &b->device) &&
	       a->ownership.owner == b->ownership.owner &&
	       a->ownership.group == b->ownership.group && a->ownership.mode == b->ownership.mode &&
	       a->sharing == b->sharing && a->pinned == b->pinned;
}

int homes_add(struct homes *homes, const struct home *home, uint8_t *number, struct error *error)
{
	size_t found = 0;

	while (found < homes->count && !are_alike(&homes->list[found], home))
		found++;
	if (found == MAX_HOMES)
		return error_set(
			error, ERROR_LIMIT,
			"its tensors have more than %d different devices, modes and groups",
			MAX_HOMES);
	if (found == homes->count) {
		struct home *list = reallocarray(homes->list, found + 1, sizeof(*list));

		if (!list)
			return error_no_memory(error);
		homes->list = list;
		list[homes->count++] = *home;
	}
	homes->list[found].is_written |= home->is_written;
	*number = (uint8_t)found;
	return 0;
}

void homes_deinit(struct homes *homes)
{
	free(homes->list);
	*homes = (struct homes){ 0 };
}

int home_resolve(const struct home *home, struct devices *devices, struct served_device **servedp,
                 struct heap_key *key, struct error *error)
{
	struct device_name name;
	struct error ignored;

	if (devices_find(devices, &home->device, servedp, error) < 0 &&
	    (device_name_parse(home->device_name, &name, &ignored) < 0 || !name.backend ||
	     devices_find_by_name(devices, &name, servedp, &ignored) < 0)) {
		/* The name itself is there, so nobody should wait for it or make it again. */
		error->code = ERROR_DEVICE;
		return error_prefix(error, "it belongs on %s", home->device_name);
	}

	*key = (struct heap_key){ home->ownership, home->sharing, .pinned = home->pinned };
	if (!((*servedp)->device->sharings & 1U << home->sharing))
		key->sharing = SHARING_AUTO;
	return 0;
}
