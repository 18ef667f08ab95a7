#include "daemon/tiers/writer_review.h"

/* An open meanwhile may have brought a writer that the check has missed. */
static void conclude(struct writer_review *review)
{
	struct version *version = review->version;
	struct store *store = review->store;
	struct name *name = names_get_by_version(&store->names, version);
	struct error then_it_stays;

	if (!name || name->bundle != review->bundle || !version->may_be_written)
		return;

	version->may_be_written = false;
	if (review->vacancy.has_writers || review->vacancy.has_suspects ||
	    version->last_use_ms != review->last_use_ms ||
	    store_revise(store, name, name->bundle, name->record, name->stored, &then_it_stays) < 0)
		store_expect_writer(store, version, name->bundle);
}

static bool step(struct chore *chore)
{
	struct writer_review *review = CONTAINER_OF(chore, struct writer_review, chore);
	struct store *store = review->store;

	while (chores_spend(&store->chores, 1)) {
		struct version *version;

		if (review->version) {
			if (!vacancy_step(&review->vacancy, &store->chores))
				return false;
			conclude(review);
			version_unref(review->version);
			bundle_unpin(review->bundle);
			review->version = NULL;
		}
		version = version_of_use(lru_take(&review->cursor));
		if (!version) {
			lru_remove(&review->cursor);
			return true;
		}
		if (version->may_be_written && !version->has_lost_writer) {
			review->version = version_ref(version);
			review->bundle =
				bundle_pin(names_get_by_version(&store->names, version)->bundle);
			review->last_use_ms = version->last_use_ms;
			review->vacancy = (struct vacancy){ .bundle = review->bundle };
		}
	}
	return false;
}

static void on_timer(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct writer_review *review = argument;

	if (review->cursor.list) {
		evtimer_add(review->store->writer_review, &(struct timeval){ .tv_sec = 1 });
		return;
	}
	lru_begin(&review->store->names.uses, &review->cursor);
	chores_queue(&review->store->chores, &review->chore);
}

int writer_review_init(struct writer_review *review, struct store *store, struct event_base *base,
                       struct error *error)
{
	*review = (struct writer_review){ .store = store, .chore.step = step };
	store->writer_review = evtimer_new(base, on_timer, review);
	return store->writer_review ? 0 : error_no_memory(error);
}

void writer_review_stop(struct writer_review *review)
{
	if (!review->store || !review->store->writer_review)
		return;
	event_free(review->store->writer_review);
	review->store->writer_review = NULL;
}
