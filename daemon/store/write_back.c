#include "daemon/store/write_back.h"

#include "daemon/disk/scan.h"

static struct write_back *of_step(struct waiter *step)
{
	return CONTAINER_OF(step, struct write_back, step);
}

static void finish(struct write_back *back, const struct error *failure)
{
	if (back->has_turn)
		turns_leave(&back->store->turns, back->version->name);
	back->waiter->done(back->waiter, failure);
}

static int find_name(const struct write_back *back, struct name **namep, struct error *error)
{
	*namep = names_get_by_version(&back->store->names, back->version);
	if (!*namep)
		return error_set(error, ERROR_CANCELLED, "it has been replaced or deleted");
	return progress_check(back->progress, error);
}

/* The turn has kept the version current. Its name's file counts, whatever the catalogue says. */
static void on_written(struct waiter *step, const struct error *failure)
{
	struct write_back *back = of_step(step);
	struct store *store = back->store;
	struct name *name = names_get_by_version(&store->names, back->version);
	struct stored *stored = back->saving.stored;
	struct error ignored;

	if (back->write.is_in_doubt)
		saving_leave_in_doubt(&back->saving);
	if (!failure) {
		back->version->lacks_file = false;
		if (store_revise(store, name, name->bundle, name->record, stored, &ignored) < 0)
			names_place(&store->names, name, name->bundle, stored);
		unreadable_free(store->folder, unreadable_find(store->folder, name->chars));
	}
	finish(back, failure);
}

/* Returns 1 if it waits for the name's file. */
static int take_files(struct write_back *back, struct error *error)
{
	struct name_facts facts = version_facts(back->version, back->saving.stored);
	struct name *name;

	if (find_name(back, &name, error) < 0)
		return -1;
	if (facts.stored == name->stored && !back->version->lacks_file)
		return 0;
	if (!back->version->policy.is_persistent)
		return store_revise(back->store, name, name->bundle, name->record, facts.stored,
		                    error);

	back->step.done = on_written;
	back->write = (struct name_write){ back->store->folder, back->version->name, true,
		                           .waiter = &back->step };
	return name_write_start(&back->write, &facts, error) < 0 ? -1 : 1;
}

static void on_saved(struct waiter *step, const struct error *failure)
{
	struct error error;
	int r = failure ? 0 : take_files(of_step(step), &error);

	if (r <= 0)
		finish(of_step(step), r < 0 ? &error : failure);
}

static void on_turn(struct waiter *step, const struct error *failure)
{
	struct write_back *back = of_step(step);
	struct error error;
	struct name *name;

	back->has_turn = !failure && back->version->policy.is_persistent;
	if (failure || find_name(back, &name, &error) < 0) {
		finish(back, failure ? failure : &error);
		return;
	}
	if (!name->bundle) {
		back->saving.stored = stored_ref(name->stored);
		on_saved(step, NULL);
		return;
	}

	step->done = on_saved;
	back->saving = (struct saving){ back->store,          back->version->name, name->bundle,
		                        name->publisher->uid, back->progress,      .waiter = step };
	saving_start(&back->saving);
}

void write_back_start(struct write_back *write_back)
{
	write_back->step.done = on_turn;
	if (write_back->version->policy.is_persistent)
		turns_await(&write_back->store->turns, write_back->version->name,
		            &write_back->step);
	else
		on_turn(&write_back->step, NULL);
}

void write_back_deinit(struct write_back *write_back)
{
	saving_deinit(&write_back->saving);
	name_write_deinit(&write_back->write);
}
