/*
 * One publish of a name. Whatever is reached through the name refers to it, so that it is known who
 * still holds which version.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "daemon/store/lru.h"
#include "daemon/work/progress.h"
#include "daemon/work/waiter.h"
#include "src/base/text.h"

/* The numbers are the protocol's. */
enum eviction {
	EVICTION_NEVER,
	EVICTION_SPILL,
	EVICTION_CACHE,
};

struct policy {
	enum eviction evict;
	bool is_persistent;
};

/* From the top down. The host is a tier of its own only for what belongs on a GPU. */
enum tier {
	TIER_HOME,
	TIER_HOST,
	TIER_DISK,
	TIER_NONE,
};

/* What the store knows of a move between tiers. */
struct version_move {
	enum tier to;
	struct text destination; /* "disk", or a device */
	struct progress progress;
	struct waiter *waiters;
};

struct version {
	uint64_t n_refs;
	uint64_t id; /* tells it from an equal number, after names were lost in a restart */
	uint64_t number;
	uid_t owner;     /* of the name */
	bool superseded; /* or deleted */
	uint32_t survey; /* the mark of the last survey that counted this version */
	struct policy policy;
	bool lacks_file; /* it is persistent, and the last daemon's end has cost it its name's file
	                  */

	unsigned n_readers; /* sessions with a handle that was reached through it */
	int64_t last_use_ms;
	struct lru_link use;       /* while it has memory or a file that may be given up */
	struct version_move *move; /* NULL for none */
	/* Nothing tells a restarted daemon who has a GPU's memory mapped, so the catalogue has
	 * this. */
	bool may_be_written;
	bool has_lost_writer; /* it may be written by a client of an earlier daemon */

	/* Where it was loaded from, and where the name's first version was. Either may be empty. */
	const char *source, *first_source;
	char name[];
};

int version_new(const char *name, uint64_t number, const char *source, const char *first_source,
                struct version **versionp, struct error *error);
/* Both accept NULL. */
struct version *version_ref(struct version *version);
void version_unref(struct version *version);

void version_touch(struct version *version);
/* The move goes on until it sees that, but is the version's no more. */
void version_cancel_move(struct version *version);

/* Whether it is deleted where another would go to disk. */
static inline bool version_is_cache(const struct version *version)
{
	return version->policy.evict == EVICTION_CACHE && !version->policy.is_persistent;
}

static inline struct version *version_of_use(const struct lru_link *use)
{
	return use ? CONTAINER_OF(use, struct version, use) : NULL;
}
