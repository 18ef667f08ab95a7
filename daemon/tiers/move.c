#include "daemon/tiers/move.h"

#include <inttypes.h>
#include <stdlib.h>

#include "src/base/log.h"

int mover_new(struct movers *all, struct name *name, const char *reason, struct mover **moverp,
              struct error *error)
{
	struct version *version = name->version;
	struct mover *mover;

	if (all->is_stopping)
		return error_set(error, ERROR_DISCONNECTED, "the daemon is stopping");
	mover = calloc(1, sizeof(*mover));
	if (!mover)
		return error_no_memory(error);

	mover->all = all;
	mover->version = version_ref(version);
	mover->bundle = name->bundle ? bundle_pin(name->bundle) : NULL;
	mover->origin = name_tier_text(name);
	mover->reason = reason;
	mover->start_ms = now_ms();
	mover->idle_ms = mover->start_ms - version->last_use_ms;
	version_cancel_move(version);
	version->move = &mover->state;
	DL_APPEND(all->running, &mover->state.progress);
	*moverp = mover;
	return 0;
}

struct waiter *mover_then(struct mover *mover,
                          void (*step)(struct waiter *step, const struct error *failure))
{
	mover->step.done = step;
	return &mover->step;
}

bool mover_has_ended(struct mover *mover, const struct error *failure)
{
	struct error error;

	if (!failure && progress_check(&mover->state.progress, &error) == 0)
		return false;
	mover_end(mover, failure ? failure : &error);
	return true;
}

static struct name *name_of(const struct mover *mover)
{
	return names_get_by_version(&mover->all->store->names, mover->version);
}

void mover_rebuild(struct mover *mover, bool is_for_host, int64_t evicts_until_ms)
{
	const struct bundle *old = mover->bundle;
	const struct reading *reading = &mover->reading;
	struct error error;

	mover->rebuild = (struct rebuild){
		.store = mover->all->store,
		.account = name_of(mover)->publisher,
		.manifest = old ? &old->manifest : &reading->index.manifest,
		.first_read_only = old ? old->first_read_only : reading->first_read_only,
		.homes = old ? &mover->homes.homes : &mover->stored->homes,
		.old = old,
		.is_for_host = is_for_host,
		.evicts_until_ms = evicts_until_ms,
		.progress = &mover->state.progress,
		.waiter = &mover->step,
	};
	if (old && bundle_homes_init(&mover->homes, old, &error) < 0) {
		mover_end(mover, &error);
		return;
	}
	mover->rebuild.home_numbers = old ? mover->homes.numbers : reading->index.home_numbers;
	if (rebuild_start(&mover->rebuild, &error) < 0)
		mover_end(mover, &error);
}

void mover_transfer(struct mover *mover)
{
	const struct rebuild *rebuild = &mover->rebuild;

	mover->transfer = (struct transfer){ rebuild->storages, rebuild->old_storages,
		                             rebuild->manifest->header.n_storages,
		                             &mover->state.progress, .waiter = &mover->step };
	transfer_start(&mover->transfer, mover->all->store->devices->list[0].worker);
}

void mover_keep(struct mover *mover)
{
	struct journal *journal = mover->all->store->journal;
	struct error error;

	if (journal->prepare(journal, mover->rebuild.bundle, name_of(mover)->ephemeral != NULL,
	                     &mover->record, &error) < 0)
		mover_end(mover, &error);
	else
		journal->await(journal, &mover->step);
}

static void report(const struct mover *mover, uint64_t n_bytes)
{
	struct move_counts *counts = &mover->all->counts;
	struct text what = { "" };

	counts->n_moves[mover->state.to]++;
	counts->n_bytes[mover->state.to] += n_bytes;
	text_append(&what, "%s", text_size(n_bytes).chars);
	if (mover->state.to != TIER_HOME)
		text_append(&what, " with no reader for %.1f s", (double)mover->idle_ms / 1000);
	if (mover->state.to == TIER_NONE)
		log_info("dropped the cache %s, version %" PRIu64 ", from %s, %s: %s",
		         text_quote(mover->version->name).chars, mover->version->number,
		         mover->origin.chars, mover->reason, what.chars);
	else
		log_info("moved %s, version %" PRIu64 ", from %s to %s in %.2f s, %s: %s",
		         text_quote(mover->version->name).chars, mover->version->number,
		         mover->origin.chars, mover->state.destination.chars,
		         (double)(now_ms() - mover->start_ms) / 1000, mover->reason, what.chars);
}

/* Nobody has the new memory mapped. */
void mover_switch(struct mover *mover)
{
	struct version *version = mover->version;
	struct store *store = mover->all->store;
	bool may_be_written = version->may_be_written;
	struct name *name = name_of(mover);
	uint64_t n_bytes = name_count_bytes(name);
	struct error error;

	version->may_be_written = false;
	if (mover->state.to == TIER_NONE) {
		version->move = NULL;
		store_delete_name(store, name);
	} else if (store_revise(store, name, mover->rebuild.bundle, mover->record, name->stored,
	                        &error) < 0) {
		version->may_be_written = may_be_written;
		mover_end(mover, &error);
		return;
	}

	mover->record = NULL;
	version->has_lost_writer = false;
	if (mover->state.to == TIER_HOME) {
		version_touch(version);
		if (mover->stored)
			mover->stored->epoch = storages_new_epoch();
	}
	report(mover, n_bytes);
	mover_end(mover, NULL);
}

static void word_failure(const struct mover *mover, const struct error *failure,
                         struct error *error)
{
	*error = *failure;
	if (mover->state.progress.is_cancelled)
		error_set(error, mover->all->is_stopping ? ERROR_DISCONNECTED : ERROR_CONFLICT,
		          "%s",
		          mover->all->is_stopping      ? "the daemon is stopping"
		          : mover->version->superseded ? "it was replaced or deleted meanwhile"
		                                       : "it was opened meanwhile");
	else if (error->code == ERROR_NOT_FOUND || error->code == ERROR_TIMEOUT)
		/* Either would tell an open to wait for the name. */
		error->code = ERROR_SYSTEM;

	if (mover->state.to == TIER_HOME)
		error_prefix(error, "cannot bring %s back to %s",
		             text_quote(mover->version->name).chars,
		             mover->state.destination.chars);
	else
		error_prefix(error, "cannot evict %s", text_quote(mover->version->name).chars);
	if (mover->stored && error->code == ERROR_INVALID_ARGUMENT)
		error_append(error, "; publish the name again, or delete it");
	if (error->code != ERROR_CONFLICT && error->code != ERROR_DISCONNECTED) {
		mover->all->counts.n_failed++;
		log_warning("%s", error->message);
	}
}

void mover_end(struct mover *mover, const struct error *failure)
{
	struct store *store = mover->all->store;
	struct version *version = mover->version;
	bool is_awaited = version->move == &mover->state && mover->state.to == TIER_HOME;
	struct waiter *waiters = mover->state.waiters;
	struct name *name = name_of(mover);
	struct error error;

	if (failure)
		word_failure(mover, failure, &error);
	if (version->move == &mover->state)
		version->move = NULL;
	/* A name that may not be evicted was among the uses for this move alone. */
	if (name && !version->move)
		names_place(&store->names, name, name->bundle, name->stored);
	DL_DELETE(mover->all->running, &mover->state.progress);
	store->journal->discard(store->journal, mover->record);
	write_back_deinit(&mover->write_back);
	reading_deinit(&mover->reading);
	rebuild_deinit(&mover->rebuild);
	bundle_homes_deinit(&mover->homes);
	stored_unref(mover->stored);
	bundle_unpin(mover->bundle);
	free(mover);

	if (is_awaited && failure)
		wait_queues_fail(&store->arrivals, version->name, &error);
	else if (is_awaited)
		wait_queues_announce(&store->arrivals, version->name, version->number);
	waiters_wake(&waiters, failure ? &error : NULL);
	version_unref(version);
}
