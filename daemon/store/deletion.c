#include "daemon/store/deletion.h"

#include <unistd.h>

#include "daemon/disk/scan.h"
#include "src/base/log.h"

static void finish(struct deletion *deletion, const struct error *failure)
{
	struct session *session = deletion->session;
	struct store *store = session->store;
	struct name *name = names_get(&store->names, deletion->name);

	if (!failure) {
		if (name)
			store_delete_name(store, name);
		log_info("pid %d (uid %u) deleted %s", session->peer.pid, session->peer.uid,
		         text_quote(deletion->name).chars);
	}
	name_write_deinit(&deletion->write);
	if (deletion->has_turn)
		turns_leave(&store->turns, deletion->name);
	deletion->done(deletion, failure);
	session_release(session);
}

static void on_removed(struct waiter *step, const struct error *failure)
{
	struct deletion *deletion = CONTAINER_OF(step, struct deletion, step);
	struct folder *folder = deletion->session->store->folder;
	struct error error;

	if (failure) {
		error = *failure;
		error_prefix(&error, "cannot delete %s", text_quote(deletion->name).chars);
	} else {
		unreadable_free(folder, unreadable_find(folder, deletion->name));
	}
	finish(deletion, failure ? &error : NULL);
}

static bool has_file(const struct store *store, const char *chars)
{
	const struct name *name = names_get(&store->names, chars);

	return name ? name->version->policy.is_persistent ||
	                       name_file_is_in_doubt(store->folder, chars)
	            : unreadable_find(store->folder, chars) != NULL;
}

/* Nobody knows whose an unreadable name is, so it is for the daemon's user and root to delete. */
static int check(const struct deletion *deletion, struct error *error)
{
	const struct store *store = deletion->session->store;
	uid_t uid = deletion->session->peer.uid;
	struct name *name;

	if (store_find(store, deletion->name, &name, error) == 0)
		return name_check_owner(name->version, uid, error);
	return has_file(store, deletion->name) && (uid == 0 || uid == geteuid()) ? 0 : -1;
}

static void proceed(struct deletion *deletion)
{
	struct store *store = deletion->session->store;
	struct error error;

	if (check(deletion, &error) < 0) {
		finish(deletion, &error);
	} else if (!has_file(store, deletion->name)) {
		finish(deletion, NULL);
	} else {
		deletion->step.done = on_removed;
		deletion->write = (struct name_write){ store->folder, deletion->name, true,
			                               .waiter = &deletion->step };
		name_write_start(&deletion->write, NULL, &error);
	}
}

static void on_turn(struct waiter *step, const struct error *failure)
{
	struct deletion *deletion = CONTAINER_OF(step, struct deletion, step);

	deletion->has_turn = !failure;
	if (failure)
		finish(deletion, failure);
	else
		proceed(deletion);
}

void deletion_start(struct deletion *deletion)
{
	struct store *store = deletion->session->store;

	session_hold(deletion->session);
	deletion->step.done = on_turn;
	if (has_file(store, deletion->name) || turns_are_taken(&store->turns, deletion->name))
		turns_await(&store->turns, deletion->name, &deletion->step);
	else
		proceed(deletion);
}
