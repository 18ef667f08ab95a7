/* Finds ranges for storages on one device: in a slab, in a cached segment, or in a new one. */
#pragma once

#include "daemon/memory/trimmer.h"
#include "daemon/work/chores.h"

struct allocation;

/* What frees memory that is in use, when all that was free has been given up. */
struct reclaimer {
	/* Whether it has anything to consider. */
	bool (*is_of_use)(const struct reclaimer *reclaimer);
	/* Ends, now or later, with allocation_retry() or allocation_give_up(). */
	void (*make_room)(struct reclaimer *reclaimer, struct allocation *allocation);
};

struct allocator {
	struct device *device;
	enum sharing sharing;          /* the default */
	struct device *_Atomic pinner; /* a GPU that has started, which pins host memory for all */
	struct segments segments;
	struct trimmer trimmer;
	const struct chores *chores; /* which may be about to free memory; NULL for none */
	struct reclaimer *reclaimer; /* NULL for none */
	/* Of the device's memory: it is left to other programs, if the reclaimer can manage that.
	 */
	uint64_t n_headroom_bytes;
	struct table heaps;
	uint64_t bytes_used;

	/* Allocations that did not fit, and wait for memory that is on its way back. */
	struct allocation *waiting;
	struct event *patience;
};

/* The caller sets the first part, and keeps the struct until done is called. */
struct allocation {
	struct heap *heap;
	uint64_t n_bytes;
	bool exclusive;
	bool in_parts; /* it will be split with allocation_take_part() */
	bool zeroed;
	uint64_t n_later_bytes; /* that the same job will go on to allocate */
	/* If set, it is not worth the headroom, nor what was used later than this. */
	int64_t evicts_until_ms;
	/* Called now or later, with NULL for a success. */
	void (*done)(struct allocation *allocation, struct error *failure);
	struct range range;

	struct job job;            /* for the reclaimer, its error says why it does not fit */
	uint64_t n_headroom_bytes; /* that this try leaves */
	uint64_t n_device_free;    /* if the device itself has refused this try; else UINT64_MAX */
	bool does_without_headroom;
	unsigned n_plans;        /* that the reclaimer has made for it */
	struct segment *segment; /* that is being made */
	uint64_t n_prepared;
	int64_t waiting_since_ms; /* 0 until it first did not fit */
	unsigned n_hurries; /* of the trimmer: when it first did not fit, and before it fails */
	struct allocation *prev, *next;
};

int allocator_new(struct event_base *base, struct device *device, struct worker *worker,
                  enum sharing sharing, uint64_t bytes_limit, struct allocator **allocatorp,
                  struct error *error);
/* From now on nothing is cached. Once all ranges are back and the worker is idle, free it. */
void allocator_stop(struct allocator *allocator);
void allocator_free(struct allocator *allocator);

/* The heap lives as long as the allocator. */
int allocator_get_heap(struct allocator *allocator, struct heap_key key, struct heap **heapp,
                       struct error *error);

static inline struct allocator *allocator_of(const struct heap *heap)
{
	return CONTAINER_OF(heap->segments, struct allocator, segments);
}

/* The class of size, for a heap's key, of a storage on this allocator's device. */
unsigned allocator_size_class(const struct allocator *allocator, const struct heap_key *key,
                              uint64_t n_bytes);
/* The most that storages which are allocated together may take. */
uint64_t allocator_pack_bytes(const struct allocator *allocator);

/* Counts bytes that heap_take_at() has taken as a storage's. */
void allocator_count_restored(struct range range, uint64_t n_bytes);

/* Whether its parts had better go into gaps, one by one, than make the heap grow. */
bool allocation_should_scatter(const struct allocation *allocation);
/* Takes the start of a slab's gap, with whatever it held. Returns whether one is large enough. */
bool allocator_take_gap(struct heap *heap, uint64_t n_bytes, struct range *range);

void allocation_start(struct allocation *allocation);
/* What it must reserve, with those that come later. */
uint64_t allocation_count_needed(const struct allocation *allocation);
/* Whether it would take a gap of @n_bytes in that segment. */
bool allocation_would_take_gap(const struct allocation *allocation, const struct segment *segment,
                               uint64_t n_bytes);
/* A reclaimer's two answers. */
void allocation_retry(struct allocation *allocation);
void allocation_give_up(struct allocation *allocation);
/* Splits the next storage off a finished allocation, whose range and size become what is left. */
struct range allocation_take_part(struct allocation *allocation, uint64_t n_bytes);
/* Gives back what an allocation, or a part, of @n_bytes got. */
void allocator_release(struct range range, uint64_t n_bytes);
