#include "daemon/store/store.h"

#include <inttypes.h>

#include "daemon/disk/scan.h"

#define WRITER_REVIEW_S 1

int store_init(struct store *store, struct event_base *base, struct error *error)
{
	*store = (struct store){ .bundles.chores = &store->chores,
		                 .tokens = { .base = base, .chores = &store->chores } };
	accounts_init(&store->accounts);
	if (chores_init(&store->chores, base, error) < 0 ||
	    channels_init(&store->channels, base, error) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(store->bundles.workers); i++)
		if (worker_new(base, NULL, &store->bundles.workers[i], error) < 0)
			return -1;
	return 0;
}

void store_settle(struct store *store)
{
	while (chores_are_pending(&store->chores) || !bundles_are_idle(&store->bundles))
		event_base_loop(store->tokens.base, EVLOOP_ONCE);
}

void store_deinit(struct store *store)
{
	store_settle(store);
	for (size_t i = 0; i < ARRAY_SIZE(store->bundles.workers); i++)
		worker_free(store->bundles.workers[i]);
	channels_deinit(&store->channels);
	chores_deinit(&store->chores);
	accounts_deinit(&store->accounts);
}

int store_publish(struct store *store, struct publication *publication, struct record *record,
                  struct error *error)
{
	const struct version *version = publication->version;

	if (names_prepare(&store->names, publication, error) < 0)
		return -1;
	if (store->journal->apply(store->journal,
	                          &(struct name_change){ publication->target, version, record,
	                                                 publication->stored },
	                          error) < 0) {
		names_abandon(&store->names, publication);
		return -1;
	}

	names_commit(&store->names, publication);
	wait_queues_announce(&store->queues, version->name, version->number);
	wait_queues_announce(&store->arrivals, version->name, version->number);
	return 0;
}

int store_revise(struct store *store, struct name *name, struct bundle *bundle,
                 struct record *record, struct stored *stored, struct error *error)
{
	if (store->journal->apply(store->journal,
	                          &(struct name_change){ name, name->version, record, stored },
	                          error) < 0)
		return -1;
	names_place(&store->names, name, bundle, stored);
	return 0;
}

void store_delete_name(struct store *store, struct name *name)
{
	struct version *version = version_ref(name->version);
	struct error cannot_fail;

	store->journal->apply(store->journal, &(struct name_change){ .name = name }, &cannot_fail);
	names_remove(&store->names, name);
	wait_queues_announce(&store->arrivals, version->name, version->number);
	version_unref(version);
}

int store_find(const struct store *store, const char *name, struct name **namep,
               struct error *error)
{
	const struct unreadable *unreadable = unreadable_find(store->folder, name);

	if (!unreadable || names_get(&store->names, name))
		return names_find(&store->names, name, namep, error);
	*error = unreadable->error;
	return error_prefix(error, "cannot read the persistent name %s", text_quote(name).chars);
}

int store_check_folder(const struct store *store, struct error *error)
{
	return store->folder ? 0
	                     : error_set(error, ERROR_UNSUPPORTED,
	                                 "the daemon has no state folder: start tcopyd with "
	                                 "--state-dir DIR");
}

int name_check_access(const struct name *name, const struct credentials *user, bool writable,
                      struct error *error)
{
	if (!name->bundle)
		return stored_check_access(name->stored, user, writable, error);
	if (bundle_type.check_access(&name->bundle->object, user, writable, error) < 0)
		return -1;
	return writable ? bundle_check_writable(name->bundle, error) : 0;
}

void store_expect_writer(struct store *store, struct version *version, const struct bundle *bundle)
{
	version->may_be_written = version->policy.evict != EVICTION_NEVER &&
	                          !version_is_cache(version) && bundle_is_on(bundle, NULL);
	if (version->may_be_written && store->writer_review &&
	    !evtimer_pending(store->writer_review, NULL))
		evtimer_add(store->writer_review, &(struct timeval){ .tv_sec = WRITER_REVIEW_S });
}

/* What is written in place, its publisher cannot make again. */
static int admit_writer(struct store *store, struct name *name, struct error *error)
{
	struct version *version = name->version;
	bool may_be_written = version->may_be_written;
	enum eviction evict = version->policy.evict;

	if (evict == EVICTION_CACHE)
		version->policy.evict = EVICTION_SPILL;
	store_expect_writer(store, version, name->bundle);
	if ((evict == version->policy.evict && may_be_written == version->may_be_written) ||
	    store_revise(store, name, name->bundle, name->record, name->stored, error) == 0)
		return 0;

	version->policy.evict = evict;
	version->may_be_written = may_be_written;
	return -1;
}

int store_open(struct store *store, const char *name, const struct credentials *user, bool writable,
               uint64_t newer_than, struct grant *grant, struct error *error)
{
	struct name *found;

	if (store_find(store, name, &found, error) < 0)
		return -1;
	if (found->version->number <= newer_than)
		return error_set(error, ERROR_TIMEOUT,
		                 "%s is at version %" PRIu64 ", which is not newer than %" PRIu64,
		                 text_quote(name).chars, found->version->number, newer_than);
	if (name_check_access(found, user, writable, error) < 0 ||
	    (writable && name_tier(found) == TIER_HOME && admit_writer(store, found, error) < 0))
		return error_prefix(error, "cannot open %s", text_quote(name).chars);

	version_touch(found->version);
	if (name_tier(found) != TIER_HOME)
		return 1;
	version_cancel_move(found->version);
	*grant = (struct grant){ &found->bundle->object, found->version, writable };
	return 0;
}
