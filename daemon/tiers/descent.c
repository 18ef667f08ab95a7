#include "daemon/tiers/descent.h"

/* For chores that may be letting go of it, and for a moment without revived tokens. */
#define PATIENCE_MS 1000

static void aim(struct mover *mover, enum tier to)
{
	mover->state.to = to;
	mover->state.destination = to == TIER_HOST   ? (struct text){ "cpu" }
	                           : to == TIER_DISK ? (struct text){ "disk" }
	                                             : (struct text){ "" };
}

static void restart_check(struct mover *mover)
{
	mover->n_revivals = mover->all->store->tokens.n_revivals;
	mover->vacancy = (struct vacancy){ mover->bundle,
		                           .n_other_refs = mover->rebuild.bundle
		                                                   ? mover->rebuild.n_shared_entries
		                                                   : 0 };
}

static int judge(const struct mover *mover, bool is_sure, struct error *error)
{
	unsigned n_readers = mover->version->n_readers;

	if (n_readers > 0)
		return error_set(error, ERROR_CONFLICT,
		                 "it has %u reader%s: see `tcopyctl clients`", n_readers,
		                 n_readers == 1 ? "" : "s");
	if (mover->vacancy.is_held || !is_sure)
		return error_set(error, ERROR_CONFLICT,
		                 "some of its memory is held by its publisher, a token, an older "
		                 "version's reader or another name, or is still mapped");
	if (mover->epoch && mover->vacancy.last_write >= mover->epoch)
		return error_set(error, ERROR_CONFLICT, "it was written meanwhile");
	return 0;
}

static void on_pause_over(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct mover *mover = argument;

	restart_check(mover);
	chores_queue(&mover->all->store->chores, &mover->check);
}

/* Returns whether the first check will be made once more. */
static bool pause_for_holder(struct mover *mover)
{
	if (!mover->vacancy.is_held || mover->has_paused || mover->epoch)
		return false;

	mover->has_paused = true;
	return event_base_once(mover->all->store->devices->base, -1, EV_TIMEOUT, on_pause_over,
	                       mover, &(struct timeval){ .tv_usec = HOLDER_PAUSE_US }) == 0;
}

static bool check_step(struct chore *chore)
{
	struct mover *mover = CONTAINER_OF(chore, struct mover, check);
	struct store *store = mover->all->store;
	struct error error;
	bool is_sure;

	if (mover->vacancy.n_entries_seen == 0)
		restart_check(mover);
	if (!vacancy_step(&mover->vacancy, &store->chores))
		return false;

	is_sure = mover->n_revivals == store->tokens.n_revivals;
	if ((!is_sure || (mover->vacancy.is_held && chores_are_pending(&store->chores))) &&
	    !mover->state.progress.is_cancelled &&
	    now_ms() < mover->checking_since_ms + PATIENCE_MS) {
		restart_check(mover);
		return false;
	}
	if (!pause_for_holder(mover))
		mover->step.done(&mover->step, judge(mover, is_sure, &error) < 0 ? &error : NULL);
	return true;
}

static void check(struct mover *mover,
                  void (*then)(struct waiter *step, const struct error *failure))
{
	mover_then(mover, then);
	restart_check(mover);
	mover->checking_since_ms = now_ms();
	mover->check.step = check_step;
	chores_queue(&mover->all->store->chores, &mover->check);
}

static void on_still_vacant(struct waiter *step, const struct error *failure)
{
	if (!mover_has_ended(mover_of_step(step), failure))
		mover_switch(mover_of_step(step));
}

static void on_kept(struct waiter *step, const struct error *failure)
{
	if (!mover_has_ended(mover_of_step(step), failure))
		check(mover_of_step(step), on_still_vacant);
}

static void on_copied(struct waiter *step, const struct error *failure)
{
	struct mover *mover = mover_of_step(step);

	if (mover_has_ended(mover, failure))
		return;
	mover_then(mover, on_kept);
	mover_keep(mover);
}

static void leave_memory(struct mover *mover)
{
	if (mover->state.to == TIER_NONE) {
		check(mover, on_still_vacant);
		return;
	}
	mover->write_back = (struct write_back){ mover->all->store, mover->version,
		                                 &mover->state.progress,
		                                 .waiter = mover_then(mover, on_copied) };
	write_back_start(&mover->write_back);
}

/* Returns whether it has taken the other way. */
static bool fall_back(struct mover *mover, const struct error *failure)
{
	if (!failure || mover->fallback == TIER_HOME || mover->state.progress.is_cancelled)
		return false;

	aim(mover, mover->fallback);
	rebuild_deinit(&mover->rebuild);
	leave_memory(mover);
	return true;
}

static void on_rebuilt(struct waiter *step, const struct error *failure)
{
	struct mover *mover = mover_of_step(step);

	if (fall_back(mover, failure) || mover_has_ended(mover, failure))
		return;
	mover_then(mover, on_copied);
	mover_transfer(mover);
}

/* If it has another way, it takes the host's room only from names that have been idle for longer.
 */
static void on_awake(struct waiter *step, const struct error *failure)
{
	struct mover *mover = mover_of_step(step);

	if (fall_back(mover, failure) || mover_has_ended(mover, failure))
		return;
	mover_then(mover, on_rebuilt);
	mover_rebuild(mover, true, mover->fallback == TIER_HOME ? 0 : mover->version->last_use_ms);
}

static void on_vacant(struct waiter *step, const struct error *failure)
{
	struct mover *mover = mover_of_step(step);

	if (mover_has_ended(mover, failure))
		return;

	mover->epoch = storages_new_epoch();
	if (mover->state.to == TIER_NONE) {
		mover_switch(mover);
	} else if (mover->state.to == TIER_DISK) {
		leave_memory(mover);
	} else {
		mover->awakening = (struct awakening){ mover->all->store->devices, mover->bundle,
			                               .waiter = mover_then(mover, on_awake) };
		awakening_start(&mover->awakening);
	}
}

void descent_start(struct movers *all, struct name *name, struct descent descent,
                   struct waiter *waiter)
{
	struct mover *mover;
	struct error error;

	if (mover_new(all, name, descent.reason, &mover, &error) < 0) {
		waiter->done(waiter, &error);
		return;
	}
	aim(mover, descent.to);
	/* Whatever its policy, a request for room may wait for this. */
	if (!name->version->use.list)
		lru_append(&all->store->names.uses, &name->version->use);
	mover->fallback = descent.fallback;
	DL_APPEND(mover->state.waiters, waiter);
	check(mover, on_vacant);
}
