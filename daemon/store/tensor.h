/*
 * Storages and the tensors on them. A tensor never changes, and each reference to it is also one to
 * its storage. Like the rest of the registry, they belong to the event thread.
 */
#pragma once

#include "daemon/memory/heap.h"

/* How many of each there are. */
struct census {
	size_t n_storages;
	size_t n_tensors;
};

/* Scratch space for a walk that must count each object once. */
struct tally {
	uint64_t walk;
	uint64_t n_refs; /* that this walk has met */
};

/* Whether this is the walk's first visit. */
static inline bool tally_visit(struct tally *tally, uint64_t walk)
{
	if (tally->walk == walk)
		return false;
	*tally = (struct tally){ walk, 0 };
	return true;
}

struct storage {
	uint64_t id;
	uint64_t n_refs;
	uint64_t n_bytes;
	struct heap *heap;
	struct range *range; /* NULL if it has no bytes */
	struct census *census;
	struct tally tally;
};

/* A reference that does not keep its object. The callback takes it off its list. */
struct weak_ref {
	void (*on_gone)(struct weak_ref *ref);
	struct weak_ref *prev, *next;
};

struct tensor {
	uint64_t n_refs;
	struct weak_ref *weak_refs;
	struct storage *storage;
	struct packed_layout layout;
	int64_t dims[];
};

/* Refuses a borrowed storage whose lender has gone. */
int storage_check_lender(const struct storage *storage, struct error *error);
/* The same, and one whose mode does not let @user in. */
int storage_check_access(const struct storage *storage, const struct credentials *user,
                         bool writable, struct error *error);
/* Refuses elements that are outside the storage, or misaligned, as a borrowed one's may be. */
int storage_check_view(const struct storage *storage, const struct layout *view,
                       struct error *error);

/* Makes a storage on @range, which it takes even if it fails, and its first tensor. */
int tensor_new(struct census *census, struct heap *heap, struct range *range,
               const struct layout *layout, struct tensor **tensorp, struct error *error);
/* Makes another tensor on @base's storage. @layout's offset counts from @base's first element. */
int tensor_new_view(const struct tensor *base, const struct layout *layout, struct tensor **tensorp,
                    struct error *error);

struct tensor *tensor_ref(struct tensor *tensor);
void tensor_unref(struct tensor *tensor);

void tensor_get_layout(const struct tensor *tensor, struct layout *layout);
