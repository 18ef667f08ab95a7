#include "daemon/tiers/ascent.h"

#include "daemon/store/shortage.h"

static void on_kept(struct waiter *step, const struct error *failure)
{
	if (!mover_has_ended(mover_of_step(step), failure))
		mover_switch(mover_of_step(step));
}

static void on_filled(struct waiter *step, const struct error *failure)
{
	struct mover *mover = mover_of_step(step);

	if (mover_has_ended(mover, failure))
		return;
	mover_then(mover, on_kept);
	mover_keep(mover);
}

static void on_explained(struct waiter *step, const struct error *failure)
{
	mover_end(mover_of_step(step), failure);
}

static void on_rebuilt(struct waiter *step, const struct error *failure)
{
	struct mover *mover = mover_of_step(step);

	if (failure) {
		shortage_explain(mover->all->store, mover->rebuild.starved, failure,
		                 mover_then(mover, on_explained));
		return;
	}
	if (mover_has_ended(mover, NULL))
		return;

	mover_then(mover, on_filled);
	if (mover->bundle)
		mover_transfer(mover);
	else
		reading_start_storages(&mover->reading);
}

static void on_described(struct waiter *step, const struct error *failure)
{
	struct mover *mover = mover_of_step(step);

	if (mover_has_ended(mover, failure))
		return;
	mover_then(mover, on_rebuilt);
	mover_rebuild(mover, false, 0);
}

static struct range locate(struct reading *reading, uint32_t storage)
{
	return CONTAINER_OF(reading, struct mover, reading)->rebuild.storages[storage]->range;
}

/* The first GPU among its homes, or else the host. */
static struct text name_home(const struct name *name)
{
	struct text text = { "" };

	for (size_t i = 0; name->bundle && i < name->bundle->placement.n_segments; i++)
		if (name->bundle->homes[i])
			return device_text(name->bundle->homes[i]->device);
	for (size_t i = 0; !name->bundle && !*text.chars && i < name->stored->homes.count; i++)
		if (!device_id_is_host(&name->stored->homes.list[i].device))
			text_append(&text, "%s", name->stored->homes.list[i].device_name);
	return *text.chars ? text : (struct text){ "cpu" };
}

void ascent_start(struct movers *all, struct name *name, const char *reason)
{
	struct mover *mover;
	struct error error;

	if (name->version->move && name->version->move->to == TIER_HOME)
		return;
	if (mover_new(all, name, reason, &mover, &error) < 0) {
		wait_queues_fail(&all->store->arrivals, name->chars, &error);
		return;
	}

	mover->state.to = TIER_HOME;
	mover->state.destination = name_home(name);
	if (name->bundle) {
		on_described(&mover->step, NULL);
		return;
	}
	mover->stored = stored_ref(name->stored);
	mover->reading = (struct reading){ mover->stored, &mover->state.progress,
		                           mover_then(mover, on_described), .locate = locate };
	reading_start_index(&mover->reading);
}
