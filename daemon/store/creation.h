/*
 * Makes tensors together: all, or none. Those of one class of size are allocated as one range,
 * which is then split. Small ones that find no such range go into the slabs' gaps first.
 */
#pragma once

#include "daemon/devices/devices.h"
#include "daemon/store/tensor.h"

struct creation_item {
	struct layout layout;
	/* On a GPU: all its bytes, padded to a multiple of 4. NULL for none. */
	const void *values;

	uint64_t n_bytes;
	unsigned size_class;
	struct tensor *tensor;
};

/* The caller sets the first part, zeroes the rest, and keeps it until done is called. */
struct creation {
	struct devices *devices;
	struct served_device *served;
	struct heap_key key;
	bool is_zeroed;
	bool is_exclusive;      /* its segment is its alone, and is never used again */
	bool is_quiet;          /* a failure does not say which tensors it is about */
	uint64_t n_later_bytes; /* these two as in struct allocation */
	int64_t evicts_until_ms;
	struct creation_item *items;
	size_t n_items;
	/*
	 * Called now or later, with NULL for a success. The items' tensors are then the caller's.
	 */
	void (*done)(struct creation *creation, struct error *failure);

	struct gpu_wait start;
	struct allocation allocation;
	uint64_t n_bytes_left; /* of the items that have no tensor yet, padded */
	size_t first, end;     /* the items that the allocation is for lie between these */
	struct small_write *writes;
	size_t n_writes;
	struct job job;
};

/* If it fails, done is not called. */
int creation_start(struct creation *creation, struct error *error);
