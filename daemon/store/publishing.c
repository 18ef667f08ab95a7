#include "daemon/store/publishing.h"

#include <inttypes.h>

#include "daemon/store/update.h"
#include "src/base/log.h"

/* The names that this one goes with, or NULL. An update leaves it with the session that it had. */
static int find_ephemerals(const struct publishing *publishing, const struct bundle *bundle,
                           struct table **ephemerals, struct error *error)
{
	struct session *session = publishing->session;
	const struct name *name;

	if (!publishing->is_update) {
		*ephemerals = publishing->is_ephemeral ? &session->ephemerals : NULL;
		return 0;
	}
	if (update_find_name(bundle, &session->store->names, publishing->name, &name, error) < 0)
		return -1;
	*ephemerals = name->ephemeral ? name->ephemeral->table : NULL;
	return 0;
}

static int take_effect(struct publishing *publishing, uint64_t *version, struct error *error)
{
	struct session *session = publishing->session;
	struct store *store = session->store;
	size_t n_entries = bundle_count(publishing->bundle);
	struct publication publication = {
		.name = publishing->name,
		.bundle = publishing->bundle,
		.publisher = session->account,
		.source = publishing->source,
		.first_source = publishing->source,
		.if_version = publishing->if_version,
	};
	struct name_change change;

	if (!session_is_open(session))
		return error_set(error, ERROR_DISCONNECTED, "the client is gone");
	if (find_ephemerals(publishing, publishing->bundle, &publication.ephemerals, error) < 0 ||
	    names_prepare(&store->names, &publication, error) < 0)
		return -1;
	change = (struct name_change){ publication.target, publication.version,
		                       publishing->record };
	if (store->journal->apply(store->journal, &change, error) < 0) {
		names_abandon(&store->names, &publication);
		return -1;
	}

	names_commit(&publication);
	*version = change.version->number;
	wait_queues_announce(&store->queues, publishing->name, *version);
	log_info("pid %d (uid %u) published %s, version %" PRIu64 ": %zu tensor%s, %s",
	         session->peer.pid, session->peer.uid, text_quote(publishing->name).chars, *version,
	         n_entries, n_entries == 1 ? "" : "s",
	         text_size(publishing->bundle->placement.n_bytes).chars);
	return 0;
}

static void on_kept(struct waiter *waiter, const struct error *failure)
{
	struct publishing *publishing = CONTAINER_OF(waiter, struct publishing, waiter);
	struct session *session = publishing->session;
	struct journal *journal = session->store->journal;
	uint64_t version = 0;
	struct error error;

	if (!failure && take_effect(publishing, &version, &error) < 0)
		failure = &error;
	if (failure)
		journal->discard(journal, publishing->record);
	bundle_unref(publishing->bundle);
	publishing->done(publishing, version, failure);
	session_release(session);
}

int publishing_start(struct publishing *publishing, const struct grant *grant, struct error *error)
{
	struct journal *journal = publishing->session->store->journal;
	struct bundle *bundle = bundle_of(grant->object);
	struct table *ephemerals;

	/* Once an update has been published and opened, it is a bundle like any other. */
	publishing->is_update = bundle->base_id != 0 && !grant->version;
	/* Its entries may be writable, which publishing would pass on. */
	if (!grant->writable && !publishing->is_update)
		return error_set(
			error, ERROR_PERMISSION_DENIED,
			"a bundle opened read-only cannot be published: collect its tensors");
	if (find_ephemerals(publishing, bundle, &ephemerals, error) < 0)
		return -1;
	if (journal->prepare(journal, bundle, ephemerals != NULL, &publishing->record, error) < 0)
		return error_prefix(error, "cannot publish %s", text_quote(publishing->name).chars);

	publishing->bundle = bundle_ref(bundle);
	publishing->waiter.done = on_kept;
	session_hold(publishing->session);
	journal->await(journal, &publishing->waiter);
	return 0;
}
