/*
 * The kind of memory that a storage is in while it is open, and goes back to after an eviction. It
 * stays true through a reboot.
 */
#pragma once

#include "daemon/devices/devices.h"

#define MAX_HOMES 64

struct home {
	struct device_id device;
	char device_name[48]; /* as the daemon called it */
	struct ownership ownership;
	enum sharing sharing; /* SHARING_AUTO for the device's usual way */
	bool pinned;
	bool is_written; /* a writable entry lies in it */
};

/* All those of one bundle. A zeroed set is empty. */
struct homes {
	struct home *list;
	size_t count;
};

struct home home_of_heap(const struct heap *heap);

/* Gives the number of the one that is like @home, which it adds if there is none. */
int homes_add(struct homes *homes, const struct home *home, uint8_t *number, struct error *error);
void homes_deinit(struct homes *homes);

/* Where new memory for it goes. If its GPU has gone, that is the one which now has its name. */
int home_resolve(const struct home *home, struct devices *devices, struct served_device **servedp,
                 struct heap_key *key, struct error *error);
