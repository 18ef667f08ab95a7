/*
 * A caller's copies, checked, with all that they need in order to run later or on another
 * thread.
 */
#pragma once

#include "client/lib/handle.h"
#include "src/plan/schedule.h"
#include "src/device/cuda/private.h"

/* Where an array lies in this process's mappings. All zero if it is in none. */
struct place {
	uint64_t storage;
	uintptr_t base;  /* of the storage, in that mapping */
	bool is_private; /* a page there is the storage's own only until it is written */
	bool is_read_only;
};

/* One side of a copy: a held tensor, or the caller's array. A zeroed one needs no deinit. */
struct end {
	struct handle *handle;
	/* Of an array: */
	struct device *device;
	uintptr_t address;
	struct packed_layout layout;
	int64_t *dims;
	struct place place;
};

int end_init(struct end *end, tcopy_client *client, const tcopy_operand *operand,
             struct error *error);
void end_deinit(struct end *end, tcopy_client *client);
void end_get_layout(const struct end *end, struct layout *layout);
const struct device_id *end_device_id(const struct end *end);
/* An order in which only the very same elements are equal. */
int end_compare(const struct end *a, const struct end *b);

struct pair {
	struct end dst, src;
};

/* Stands for a tensor's GPU in a plan that this process does not run itself. */
extern struct device remote_gpu;

/* Plans a pair as if its tensor's storage were at @base on @device. */
int pair_schedule(const struct pair *pair, bool reshape, struct device *device, uintptr_t base,
                  struct schedule *schedule, struct error *error);

struct batch {
	tcopy_client *client;
	bool reshape;
	struct pair *pairs;
	size_t n_pairs;
	bool has_arrays;

	/* Set by batch_close(). */
	uint64_t *storages; /* sorted */
	size_t n_storages;
	struct marker **markers; /* in the caller's streams: the batch starts after them all */
	size_t n_markers;
};

/* It needs batch_deinit() even if this fails. */
int batch_init(struct batch *batch, tcopy_client *client, size_t max_pairs, bool reshape,
               struct error *error);
/* Takes the pair's ends, even if it refuses them. */
int batch_add(struct batch *batch, struct pair *pair, struct error *error);
/* After the last pair. @stream is as in tcopy_copy_options. */
int batch_close(struct batch *batch, void *stream, struct error *error);

/* Lets go of all but the list of storages. Takes the client's lock, unless that was done before. */
void batch_release(struct batch *batch);
void batch_deinit(struct batch *batch);

void batch_sort_storages(struct batch *batch);
bool batches_conflict(const struct batch *a, const struct batch *b);
