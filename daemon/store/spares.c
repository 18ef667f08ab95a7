#include "daemon/store/spares.h"

/* About a millisecond of looking. */
#define MAX_VERSIONS 8192

static uint64_t lack(uint64_t n_bytes, uint64_t n_free)
{
	return n_bytes - MIN(n_bytes, n_free);
}

/* Another user's files count only towards what the folder as a whole lacks. */
static bool go_through(struct store *store, uid_t uid, uint64_t n_bytes, bool removes)
{
	uint64_t n_users = lack(n_bytes, folder_left_for_user(store->folder, uid));
	uint64_t n_folders = lack(n_bytes, folder_left(store->folder));
	struct lru_link cursor;
	struct version *version;

	lru_begin(&store->names.uses, &cursor);
	for (int i = 0; i < MAX_VERSIONS && n_users + n_folders > 0 &&
	                (version = version_of_use(lru_take(&cursor)));
	     i++) {
		struct name *name = names_get_by_version(&store->names, version);
		const struct stored *stored = name->stored;
		uint64_t n_gained = stored_count_file_bytes(stored);
		struct error then_it_stays;
		bool is_own;

		if (!stored || stored->n_refs > 1 || version->policy.is_persistent)
			continue;
		is_own = stored->payer == uid;
		if ((!is_own && n_folders <= n_users) ||
		    (removes && store_revise(store, name, name->bundle, name->record, NULL,
		                             &then_it_stays) < 0))
			continue;
		n_users = lack(n_users, is_own ? n_gained : 0);
		n_folders = lack(n_folders, n_gained);
	}
	lru_remove(&cursor);
	return n_users + n_folders == 0;
}

bool spares_would_make_room(struct store *store, uid_t uid, uint64_t n_bytes)
{
	return go_through(store, uid, n_bytes, false);
}

void spares_make_room(struct store *store, uid_t uid, uint64_t n_bytes)
{
	if (go_through(store, uid, n_bytes, false))
		go_through(store, uid, n_bytes, true);
}
