#include "daemon/store/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "daemon/work/id.h"
#include "src/base/spelling.h"

#define NAME_BYTES 512

/* Each name has a copy of its bundle in the catalogue. */
static uint64_t charge_for(const struct edition *edition, const struct bundle *bundle)
{
	return NAME_BYTES +
	       2 * (strlen(edition->name) + strlen(edition->source) +
	            strlen(edition->first_source)) +
	       bundle->charge;
}

static int name_new(struct names *names, const char *chars, uid_t owner, struct name **namep,
                    struct error *error)
{
	size_t length = strlen(chars);
	struct name *name = calloc(1, sizeof(*name) + length + 1);

	if (!name)
		return error_no_memory(error);

	name->id = id_next();
	name->owner = owner;
	memcpy(name->chars, chars, length + 1);
	if (table_add(&names->table, &name->link, name->chars, length, error) < 0) {
		free(name);
		return -1;
	}
	*namep = name;
	return 0;
}

/* Lets go of the current version, if there is one. */
static void name_clear(struct name *name)
{
	if (name->ephemerals)
		DL_DELETE(*name->ephemerals, name);
	if (name->edition) {
		name->edition->superseded = true;
		account_refund(name->publisher, ALLOWANCE_BUNDLES,
		               charge_for(name->edition, name->bundle));
	}
	edition_unref(name->edition);
	bundle_unref(name->bundle);
}

void names_remove(struct names *names, struct name *name)
{
	names->highest_deleted_version = MAX(names->highest_deleted_version,
	                                     name->edition->version);
	if (names->bookmark == name)
		names->bookmark = table_next(&name->link);
	table_remove(&names->table, &name->link);
	name_clear(name);
	free(name);
}

int name_check_owner(const struct name *name, uid_t uid, struct error *error)
{
	if (uid != name->owner && uid != 0)
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "the name %s belongs to uid %u, not to uid %u",
		                 text_quote(name->chars).chars, name->owner, uid);
	return 0;
}

static int check_version(const char *chars, uint64_t current, const uint64_t *expected,
                         struct error *error)
{
	if (!expected || *expected == current)
		return 0;
	if (current == 0)
		return error_set(error, ERROR_CONFLICT, "%s is absent, not at version %" PRIu64,
		                 text_quote(chars).chars, *expected);
	if (*expected == 0)
		return error_set(error, ERROR_CONFLICT, "%s exists already, at version %" PRIu64,
		                 text_quote(chars).chars, current);
	return error_set(error, ERROR_CONFLICT, "%s is at version %" PRIu64 ", not %" PRIu64,
	                 text_quote(chars).chars, current, *expected);
}

int names_find(const struct names *names, const char *chars, struct name **namep,
               struct error *error)
{
	struct name *name = table_find(&names->table, chars, strlen(chars));

	if (!name) {
		struct spelling spelling = spelling_begin(chars);

		for (name = table_first(&names->table);
		     name && spelling_consider(&spelling, name->chars);
		     name = table_next(&name->link))
			;
		return error_set(error, ERROR_NOT_FOUND, "there is no name %s%s",
		                 text_quote(chars).chars, spelling_hint(&spelling).chars);
	}
	*namep = name;
	return 0;
}

uint64_t names_version(const struct names *names, const char *chars)
{
	const struct name *name = table_find(&names->table, chars, strlen(chars));

	return name ? name->edition->version : 0;
}

int names_check(const struct names *names, const char *chars, uid_t uid, const uint64_t *if_version,
                struct error *error)
{
	const struct name *name = table_find(&names->table, chars, strlen(chars));

	if (name && name_check_owner(name, uid, error) < 0)
		return -1;
	return check_version(chars, name ? name->edition->version : 0, if_version, error);
}

int names_prepare(struct names *names, struct publication *publication, struct error *error)
{
	const char *chars = publication->name;
	struct name *name = table_find(&names->table, chars, strlen(chars));
	uint64_t latest = name ? name->edition->version : names->highest_deleted_version;
	const char *first_source = name ? name->edition->first_source : publication->first_source;
	uid_t uid = publication->publisher->uid;

	if (names_check(names, chars, uid, publication->if_version, error) < 0 ||
	    bundle_seal(publication->bundle, error) < 0 ||
	    edition_new(chars, latest + 1, publication->source, first_source, &publication->edition,
	                error) < 0)
		return -1;
	if (account_charge(publication->publisher, ALLOWANCE_BUNDLES,
	                   charge_for(publication->edition, publication->bundle), error) < 0) {
		edition_unref(publication->edition);
		return -1;
	}

	publication->target = name;
	if (!name && name_new(names, chars, uid, &publication->target, error) < 0) {
		names_abandon(names, publication);
		return -1;
	}
	return 0;
}

void names_commit(const struct publication *publication)
{
	struct name *name = publication->target;

	bundle_ref(publication->bundle);
	name_clear(name);
	name->bundle = publication->bundle;
	name->edition = publication->edition;
	name->publisher = publication->publisher;
	name->ephemerals = publication->ephemerals;
	if (name->ephemerals)
		DL_APPEND(*name->ephemerals, name);
}

void names_abandon(struct names *names, const struct publication *publication)
{
	struct name *name = publication->target;

	account_refund(publication->publisher, ALLOWANCE_BUNDLES,
	               charge_for(publication->edition, publication->bundle));
	edition_unref(publication->edition);
	if (name && !name->edition) {
		table_remove(&names->table, &name->link);
		free(name);
	}
}
