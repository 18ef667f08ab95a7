#include "daemon/persist/restore_folder.h"

#include <inttypes.h>

#include "daemon/disk/scan.h"
#include "src/base/log.h"

struct adopter {
	struct store *store;
	size_t n_adopted;
};

static int publish(struct store *store, const struct name_facts *facts, struct error *error)
{
	struct publication publication = { .stored = facts->stored };
	struct record *record = NULL;
	int r;

	if (accounts_get(&store->accounts, facts->owner, &publication.publisher, error) < 0 ||
	    version_new(facts->name, facts->version, facts->source, facts->first_source,
	                &publication.version, error) < 0)
		return -1;

	publication.version->id = facts->edition;
	publication.version->owner = facts->owner;
	publication.version->policy = (struct policy){ (enum eviction)facts->evict, true };
	r = store->journal->prepare(store->journal, NULL, false, &record, error);
	if (r == 0)
		r = store_publish(store, &publication, record, error);
	if (r < 0)
		store->journal->discard(store->journal, record);
	version_unref(publication.version);
	return r;
}

static int adopt(void *context, const struct name_facts *facts, struct error *error)
{
	struct adopter *adopter = context;
	struct store *store = adopter->store;
	struct name *name = names_get(&store->names, facts->name);

	if (name && name->version->number == facts->version &&
	    name->version->id == facts->edition) {
		name->version->policy.is_persistent = true;
		name->version->lacks_file = false;
		return store_revise(store, name, name->bundle, name->record, facts->stored, error);
	}
	if (!name || name->version->number <= facts->version) {
		adopter->n_adopted++;
		return publish(store, facts, error);
	}

	/* Only a daemon without this folder can have published over it. */
	log_warning("removing version %" PRIu64 " of %s from the state folder: it is at %" PRIu64,
	            facts->version, text_quote(facts->name).chars, name->version->number);
	file_remove(store->folder->directory, file_name_of_key(name_key_of(facts->name), "name"),
	            MAGIC_NAME);
	return 0;
}

int restore_folder(struct store *store, struct error *error)
{
	struct adopter adopter = { store, 0 };

	if (folder_scan(store->folder, adopt, &adopter, error) < 0)
		return -1;
	log_info("the state folder is %s, with %s in use; names that are only there: %zu",
	         text_quote(store->folder->directory->path).chars,
	         text_size(store->folder->n_bytes).chars, adopter.n_adopted);
	return 0;
}
