#include "daemon/store/store.h"

#include <inttypes.h>

#include "src/base/log.h"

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

void store_delete_name(struct store *store, struct name *name)
{
	struct error cannot_fail;

	store->journal->apply(store->journal, &(struct name_change){ .name = name }, &cannot_fail);
	names_remove(&store->names, name);
}

int store_unpublish(struct store *store, const char *name, const struct credentials *user,
                    struct error *error)
{
	struct name *found;

	if (names_find(&store->names, name, &found, error) < 0 ||
	    name_check_owner(found->version, user->uid, error) < 0)
		return -1;

	store_delete_name(store, found);
	log_info("pid %d (uid %u) deleted %s", user->pid, user->uid, text_quote(name).chars);
	return 0;
}

int store_open(const struct store *store, const char *name, const struct credentials *user,
               bool writable, uint64_t newer_than, struct grant *grant, struct error *error)
{
	struct name *found;

	if (names_find(&store->names, name, &found, error) < 0)
		return -1;
	if (found->version->number <= newer_than)
		return error_set(error, ERROR_TIMEOUT,
		                 "%s is at version %" PRIu64 ", which is not newer than %" PRIu64,
		                 text_quote(name).chars, found->version->number, newer_than);
	if (bundle_type.check_access(&found->bundle->object, user, writable, error) < 0 ||
	    (writable && bundle_check_writable(found->bundle, error) < 0))
		return error_prefix(error, "cannot open %s", text_quote(name).chars);

	*grant = (struct grant){ &found->bundle->object, found->version, writable };
	return 0;
}
