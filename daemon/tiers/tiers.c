#include "daemon/tiers/tiers.h"

#include <stdlib.h>

#include "src/base/log.h"

static void on_written(struct waiter *written, const struct error *failure)
{
	struct tiers *tiers = CONTAINER_OF(written, struct tiers, written);
	struct version *version = tiers->write_back.version;

	if (failure && !version->superseded)
		log_error("cannot write %s to disk: %s", text_quote(version->name).chars,
		          failure->message);
	write_back_deinit(&tiers->write_back);
	version_unref(version);
	chores_queue(&tiers->movers.store->chores, &tiers->sweeping);
}

static bool sweep_step(struct chore *chore)
{
	struct tiers *tiers = CONTAINER_OF(chore, struct tiers, sweeping);
	struct store *store = tiers->movers.store;

	while (tiers->sweep.link) {
		const struct name *name;

		if (!chores_spend(&store->chores, 1))
			return false;
		name = table_cursor_take(&tiers->sweep);
		if (!name->version->policy.is_persistent ||
		    !(name->version->lacks_file || (tiers->sweeps_all && name->bundle)))
			continue;
		tiers->write_back = (struct write_back){ store, version_ref(name->version),
			                                 &tiers->progress,
			                                 .waiter = &tiers->written };
		write_back_start(&tiers->write_back);
		return true;
	}
	table_cursor_deinit(&tiers->sweep);
	return true;
}

static void sweep(struct tiers *tiers, bool sweeps_all)
{
	struct store *store = tiers->movers.store;

	if (!store->folder)
		return;
	tiers->sweeps_all = sweeps_all;
	table_cursor_init(&tiers->sweep, &store->names.table);
	chores_queue(&store->chores, &tiers->sweeping);
}

int tiers_init(struct tiers *tiers, struct store *store, struct event_base *base,
               struct error *error)
{
	struct devices *devices = store->devices;

	*tiers = (struct tiers){ .movers.store = store,
		                 .rooms = calloc(devices->count, sizeof(struct room)),
		                 .sweeping.step = sweep_step,
		                 .written.done = on_written };
	if (!tiers->rooms)
		return error_no_memory(error);
	for (size_t i = 0; i < devices->count; i++)
		room_init(&tiers->rooms[i], &tiers->movers, devices->list[i].allocator);
	return writer_review_init(&tiers->writer_review, store, base, error);
}

void tiers_mend(struct tiers *tiers)
{
	sweep(tiers, false);
}

void tiers_write_back(struct tiers *tiers)
{
	sweep(tiers, true);
}

void tiers_stop(struct tiers *tiers)
{
	struct progress *progress;

	tiers->movers.is_stopping = true;
	DL_FOREACH(tiers->movers.running, progress)
		progress->is_cancelled = true;
	writer_review_stop(&tiers->writer_review);
}

bool tiers_are_idle(const struct tiers *tiers)
{
	const struct store *store = tiers->movers.store;

	for (size_t i = 0; tiers->rooms && i < store->devices->count; i++)
		if (tiers->rooms[i].asking)
			return false;
	return !store || (!tiers->movers.running && !tiers->sweep.table &&
	                  table_count(&store->turns.table) == 0 &&
	                  (!store->folder || folder_is_idle(store->folder)));
}

void tiers_deinit(struct tiers *tiers)
{
	free(tiers->rooms);
}
