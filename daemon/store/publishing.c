#include "daemon/store/publishing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/disk/scan.h"
#include "daemon/store/saving.h"
#include "daemon/store/update.h"
#include "src/base/log.h"

struct disk_part {
	struct progress progress;
	struct saving saving;
	struct name_write write;
	struct error failure; /* for which the name's file is being put back */
};

static struct publishing *of_step(struct waiter *step)
{
	return CONTAINER_OF(step, struct publishing, step);
}

static struct store *store_of(const struct publishing *publishing)
{
	return publishing->session->store;
}

/*
 * Gives the names that this one goes with, or NULL. An update leaves it with the session that it
 * had, and keeps its policy, except that nobody could make it again as they could a cache.
 */
static int inherit(struct publishing *publishing, struct table **ephemerals, struct error *error)
{
	const struct name *name;

	if (!publishing->is_update) {
		*ephemerals = publishing->is_ephemeral ? &publishing->session->ephemerals : NULL;
		return 0;
	}
	if (update_find_name(publishing->bundle, &store_of(publishing)->names, publishing->name,
	                     &name, error) < 0)
		return -1;

	*ephemerals = name->ephemeral ? name->ephemeral->table : NULL;
	publishing->policy = name->version->policy;
	if (publishing->policy.evict == EVICTION_CACHE)
		publishing->policy.evict = EVICTION_SPILL;
	return 0;
}

static int check_policy(const struct publishing *publishing, struct error *error)
{
	if (!publishing->policy.is_persistent)
		return 0;
	if (publishing->is_ephemeral)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a name cannot be both ephemeral and persistent");
	if (store_check_folder(store_of(publishing), error) < 0)
		return error_prefix(error, "%s cannot be persistent",
		                    text_quote(publishing->name).chars);
	return 0;
}

int publishing_check(const struct publishing *publishing, struct error *error)
{
	if (check_policy(publishing, error) < 0)
		return -1;
	return names_check(&store_of(publishing)->names, publishing->name,
	                   publishing->session->peer.uid, publishing->if_version, error);
}

static void finish(struct publishing *publishing, const struct error *failure)
{
	struct session *session = publishing->session;
	struct store *store = session->store;
	struct disk_part *disk = publishing->disk;
	uint64_t number = failure ? 0 : publishing->version->number;
	struct error error;

	if (failure && disk) {
		error = *failure;
		error_prefix(&error, "cannot publish %s", text_quote(publishing->name).chars);
		failure = &error;
	}
	if (failure)
		store->journal->discard(store->journal, publishing->record);
	if (disk) {
		if (disk->write.is_in_doubt)
			saving_leave_in_doubt(&disk->saving);
		DL_DELETE(session->errands, &disk->progress);
		saving_deinit(&disk->saving);
		name_write_deinit(&disk->write);
		free(disk);
	}
	version_unref(publishing->version);
	bundle_unref(publishing->bundle);
	if (publishing->has_turn)
		turns_leave(&store->turns, publishing->name);
	publishing->done(publishing, number, failure);
	session_release(session);
}

static int take_effect(struct publishing *publishing, struct table *ephemerals, struct error *error)
{
	struct session *session = publishing->session;
	size_t n_entries = bundle_count(publishing->bundle);
	struct publication publication = {
		.version = publishing->version,
		.bundle = publishing->bundle,
		.stored = publishing->disk ? publishing->disk->saving.stored : NULL,
		.publisher = session->account,
		.ephemerals = ephemerals,
	};

	if (ephemerals == &session->ephemerals && !session_is_open(session))
		return error_set(error, ERROR_DISCONNECTED, "the client is gone");
	store_expect_writer(session->store, publishing->version, publishing->bundle);
	if (store_publish(session->store, &publication, publishing->record, error) < 0)
		return -1;

	log_info("pid %d (uid %u) published %s, version %" PRIu64 ": %zu tensor%s, %s%s",
	         session->peer.pid, session->peer.uid, text_quote(publishing->name).chars,
	         publishing->version->number, n_entries, n_entries == 1 ? "" : "s",
	         text_size(publishing->bundle->placement.n_bytes).chars,
	         publishing->policy.is_persistent ? ", persistent"
	         : publishing->disk               ? ", persistent no more"
	                                          : "");
	return 0;
}

static void on_undone(struct waiter *step, const struct error *failure)
{
	if (failure)
		log_error("%s", failure->message);
	finish(of_step(step), &of_step(step)->disk->failure);
}

/* The turn has kept the checks true. */
static void on_written(struct waiter *step, const struct error *failure)
{
	struct publishing *publishing = of_step(step);
	struct folder *folder = store_of(publishing)->folder;
	struct disk_part *disk = publishing->disk;
	struct table *ephemerals;

	if (failure) {
		finish(publishing, failure);
	} else if (inherit(publishing, &ephemerals, &disk->failure) < 0 ||
	           take_effect(publishing, ephemerals, &disk->failure) < 0) {
		step->done = on_undone;
		name_write_undo(&disk->write);
	} else {
		unreadable_free(folder, unreadable_find(folder, publishing->name));
		finish(publishing, NULL);
	}
}

static void on_saved(struct waiter *step, const struct error *failure)
{
	struct publishing *publishing = of_step(step);
	struct disk_part *disk = publishing->disk;
	struct name_facts facts = version_facts(publishing->version, disk->saving.stored);
	const struct name *name = names_get(&store_of(publishing)->names, publishing->name);
	uid_t uid = publishing->session->peer.uid;
	struct error error;

	step->done = on_written;
	disk->write = (struct name_write){
		.folder = store_of(publishing)->folder,
		.name = publishing->name,
		/* Whose a damaged file was, only a name that is still in memory can tell. */
		.replaces_damaged = uid == 0 || uid == geteuid() ||
		                    (name && name->version->policy.is_persistent),
		.waiter = step,
	};
	if (failure || progress_check(&disk->progress, &error) < 0 ||
	    name_write_start(&disk->write, facts.stored ? &facts : NULL, &error) < 0)
		finish(publishing, failure ? failure : &error);
}

static int go_to_disk(struct publishing *publishing, struct error *error)
{
	struct session *session = publishing->session;
	struct disk_part *disk = calloc(1, sizeof(*disk));

	if (!disk)
		return error_no_memory(error);

	publishing->disk = disk;
	DL_APPEND(session->errands, &disk->progress);
	publishing->step.done = on_saved;
	disk->saving = (struct saving){ session->store,     publishing->name,
		                        publishing->bundle, session->peer.uid,
		                        &disk->progress,    .waiter = &publishing->step };
	if (publishing->policy.is_persistent)
		saving_start(&disk->saving);
	else
		on_saved(&publishing->step, NULL);
	return 0;
}

static bool needs_disk(const struct publishing *publishing)
{
	const struct name *name = names_get(&store_of(publishing)->names, publishing->name);

	return publishing->policy.is_persistent || (name && name->version->policy.is_persistent) ||
	       name_file_is_in_doubt(store_of(publishing)->folder, publishing->name);
}

static int make_version(struct publishing *publishing, struct table **ephemerals,
                        struct error *error)
{
	const struct session *session = publishing->session;

	if (!session_is_open(session))
		return error_set(error, ERROR_DISCONNECTED, "the client is gone");
	if (inherit(publishing, ephemerals, error) < 0 || publishing_check(publishing, error) < 0 ||
	    names_make_version(&session->store->names, publishing->name, session->peer.uid,
	                       publishing->source, &publishing->version, error) < 0)
		return -1;
	publishing->version->policy = publishing->policy;
	return 0;
}

static void proceed(struct publishing *publishing)
{
	struct table *ephemerals;
	struct error error;
	int r = make_version(publishing, &ephemerals, &error);
	bool waits = r == 0 && needs_disk(publishing);

	if (r == 0)
		r = waits ? go_to_disk(publishing, &error)
		          : take_effect(publishing, ephemerals, &error);
	if (r < 0 || !waits)
		finish(publishing, r < 0 ? &error : NULL);
}

static void on_turn(struct waiter *step, const struct error *failure)
{
	of_step(step)->has_turn = !failure;
	if (failure)
		finish(of_step(step), failure);
	else
		proceed(of_step(step));
}

static void on_kept(struct waiter *step, const struct error *failure)
{
	struct publishing *publishing = of_step(step);
	struct turns *turns = &store_of(publishing)->turns;

	step->done = on_turn;
	if (failure)
		finish(publishing, failure);
	else if (needs_disk(publishing) || turns_are_taken(turns, publishing->name))
		turns_await(turns, publishing->name, step);
	else
		proceed(publishing);
}

int publishing_start(struct publishing *publishing, const struct grant *grant, struct error *error)
{
	struct journal *journal = store_of(publishing)->journal;
	const struct policy *policy = &publishing->policy;
	struct bundle *bundle = bundle_of(grant->object);
	struct table *ephemerals;

	/* Once an update has been published and opened, it is a bundle like any other. */
	publishing->is_update = bundle->base_id != 0 && !grant->version;
	publishing->bundle = bundle;
	/* Its entries may be writable, which publishing would pass on. */
	if (!grant->writable && !publishing->is_update)
		return error_set(
			error, ERROR_PERMISSION_DENIED,
			"a bundle opened read-only cannot be published: collect its tensors");
	if (inherit(publishing, &ephemerals, error) < 0 || check_policy(publishing, error) < 0)
		return -1;
	if (((policy->evict != EVICTION_NEVER || policy->is_persistent) &&
	     bundle_check_movable(bundle, publishing->session->peer.uid, error) < 0) ||
	    journal->prepare(journal, bundle, ephemerals != NULL, &publishing->record, error) < 0)
		return error_prefix(error, "cannot publish %s", text_quote(publishing->name).chars);

	bundle_ref(bundle);
	publishing->step.done = on_kept;
	session_hold(publishing->session);
	journal->await(journal, &publishing->step);
	return 0;
}
