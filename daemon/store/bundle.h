/*
 * An ordered map from keys to tensors, with metadata: a manifest, and the memory that it describes.
 * It is a draft until it is sealed, and then never changes. An entry is no object: it becomes a
 * tensor only when a client takes it. A large bundle is sealed and freed on a worker. Any lets go
 * of its storages as a chore.
 */
#pragma once

#include "daemon/store/account.h"
#include "daemon/store/placement.h"
#include "daemon/store/tensor.h"
#include "daemon/work/chores.h"
#include "daemon/work/waiter.h"
#include "daemon/work/worker.h"

/* What all bundles share. */
struct bundles {
	struct chores *chores;
	struct worker *workers[2]; /* the second has the huge ones, which would hold up the rest */
};

struct bundle {
	struct object object;
	struct bundles *bundles;
	uint64_t id;
	struct account *account; /* its maker's */
	uint64_t charge;
	enum {
		BUNDLE_DRAFT,
		BUNDLE_SEALING,
		BUNDLE_SEALED
	} state;
	struct manifest_draft draft;
	struct manifest manifest;
	int manifest_fd; /* -1 if that is small */
	struct placement placement;
	size_t first_read_only; /* entry, or SIZE_MAX */
	uint64_t base_id;       /* of the version that it updates, or 0 */
	uint32_t survey;        /* the mark of the last survey that counted this bundle */
	uint64_t n_refs_seen;
	unsigned n_writers; /* writable handles */
	unsigned n_pins;    /* of its references: those that only read it, for a move */
	/*
	 * NULL if it is at home. Else for each segment, the heap that its storages have come from,
	 * or NULL if they have not moved.
	 */
	struct heap **homes;
	const struct manifest *model; /* that has a draft's entries, in place of its own */

	struct chore release;
	struct bundle_work *work; /* of a large one; NULL for a small one */
};

extern const struct object_type bundle_type;

/* NULL if the object is of another type. */
static inline struct bundle *bundle_of(const struct object *object)
{
	return object->type == &bundle_type ? CONTAINER_OF(object, struct bundle, object) : NULL;
}

static inline size_t bundle_count(const struct bundle *bundle)
{
	return placement_count(&bundle->placement);
}

bool bundles_are_idle(const struct bundles *bundles);

int bundle_new(struct bundles *bundles, struct account *account, struct bundle **bundlep,
               struct error *error);
struct bundle *bundle_ref(struct bundle *bundle);
void bundle_unref(struct bundle *bundle);

/* A reference that does not count as holding it. The second accepts NULL. */
struct bundle *bundle_pin(struct bundle *bundle);
void bundle_unpin(struct bundle *bundle);

/* For a draft. @layout fits @storage. */
int bundle_add(struct bundle *bundle, const char *key, struct storage *storage,
               const struct layout *layout, bool writable, struct error *error);
int bundle_add_tensor(struct bundle *bundle, const char *key, struct tensor *tensor, bool writable,
                      struct error *error);
int bundle_add_metadata(struct bundle *bundle, const void *bytes, size_t n_bytes,
                        struct error *error);

/*
 * Returns 0 if it is sealed, and 1 if a worker is at it: then wait for that. It stays a draft if it
 * fails.
 */
int bundle_seal(struct bundle *bundle, struct error *error);
void bundle_await_seal(struct bundle *bundle, struct waiter *waiter);
/* On this thread, however long it takes. */
int bundle_seal_now(struct bundle *bundle, struct error *error);

/*
 * Makes an empty draft the owner of a checked @manifest and its @fd, even if it fails. The caller
 * then fills the placement, for which there is room.
 */
int bundle_take_manifest(struct bundle *bundle, struct manifest *manifest, int fd,
                         size_t first_read_only, struct error *error);

/*
 * Makes an empty draft one with the entries and the metadata of @model, which must last until it is
 * sealed. The caller then fills the placement, for which there is room.
 */
int bundle_copy_model(struct bundle *bundle, const struct manifest *model, size_t first_read_only,
                      struct error *error);

/* Makes a tensor of a sealed bundle's entry. */
int bundle_get_tensor(const struct bundle *bundle, size_t entry, struct tensor **tensorp,
                      bool *writable, struct error *error);
/* Refuses one that has a tensor which was read-only when it was added. */
int bundle_check_writable(const struct bundle *bundle, struct error *error);
/* Whether the daemon has yet to open some of its memory. */
bool bundle_has_dormant(const struct bundle *bundle);
/* Whether it has bytes on @device, or with NULL, on any GPU. */
bool bundle_is_on(const struct bundle *bundle, const struct device *device);

/*
 * Going through a manifest's entries in order, with @n_met at first 0: whether this one is the
 * first of its storage, whose number is then @n_met - 1.
 */
static inline bool entry_is_first(const struct manifest *manifest, size_t entry, uint32_t *n_met)
{
	bool is_first = manifest_rows(manifest)[entry].storage == *n_met;

	*n_met += is_first;
	return is_first;
}
