/*
 * A version's move to another tier. It adds the new placement, switches, and only then drops the
 * old one, so a crash at any point leaves one whole copy. Nothing waits for it but what needs its
 * result: an open, a publish or a deletion calls it off.
 */
#pragma once

#include "daemon/disk/reading.h"
#include "daemon/store/write_back.h"
#include "daemon/tiers/rebuild.h"
#include "daemon/tiers/transfer.h"
#include "daemon/tiers/vacancy.h"

/* A client says that it has let go of something up to 20 ms later, if it has nothing else to say.
 */
#define HOLDER_PAUSE_US 100000

struct move_counts {
	uint64_t n_moves[TIER_NONE + 1], n_bytes[TIER_NONE + 1]; /* by where they have ended */
	uint64_t n_failed;
};

/* What all moves share. */
struct movers {
	struct store *store;
	struct progress *running;
	struct move_counts counts;
	bool is_stopping;
};

struct mover {
	struct version_move state;
	struct movers *all;
	struct version *version;
	struct bundle *bundle; /* the name's, pinned, or NULL */
	struct stored *stored; /* likewise, held only by a move that reads it */
	struct text origin;
	const char *reason; /* for the log */
	int64_t start_ms, idle_ms;
	struct waiter step;

	struct bundle_homes homes;
	struct rebuild rebuild;
	struct transfer transfer;
	struct record *record;

	/* Of a move up. */
	struct reading reading;

	/* Of a move down. */
	enum tier fallback;
	uint32_t epoch;
	uint64_t n_revivals;
	int64_t checking_since_ms;
	bool has_paused;
	struct vacancy vacancy;
	struct chore check;
	struct awakening awakening;
	struct write_back write_back;
};

static inline struct mover *mover_of_step(struct waiter *step)
{
	return CONTAINER_OF(step, struct mover, step);
}

/* It becomes the version's move, in place of any other. */
int mover_new(struct movers *all, struct name *name, const char *reason, struct mover **moverp,
              struct error *error);

/* Sets the step that comes next, and gives its waiter. */
struct waiter *mover_then(struct mover *mover,
                          void (*step)(struct waiter *step, const struct error *failure));
/* For the start of a step: ends the move if the last has failed or it is called off, and says so.
 */
bool mover_has_ended(struct mover *mover, const struct error *failure);

/* These each end with the next step. First, a bundle like the name's, in new memory. */
void mover_rebuild(struct mover *mover, bool is_for_host, int64_t evicts_until_ms);
void mover_transfer(struct mover *mover);
/* Has the journal keep the new bundle, or that there is none. */
void mover_keep(struct mover *mover);

/* Gives the name that bundle, and ends the move. */
void mover_switch(struct mover *mover);
/* Wakes its waiters, and frees it. One that is called off has an ERROR_CONFLICT. */
void mover_end(struct mover *mover, const struct error *failure);
