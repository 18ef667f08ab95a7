#include "daemon/registry/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "daemon/id.h"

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
	if (name->edition)
		name->edition->superseded = true;
	edition_unref(name->edition);
	bundle_unref(name->bundle);
}

void names_remove(struct names *names, struct name *name)
{
	names->highest_deleted_version = MAX(names->highest_deleted_version,
	                                     name->edition->version);
	table_remove(&names->table, &name->link);
	name_clear(name);
	free(name);
}

static int check_owner(const struct name *name, uid_t uid, struct error *error)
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

	if (!name)
		return error_set(error, ERROR_NOT_FOUND, "there is no name %s",
		                 text_quote(chars).chars);
	*namep = name;
	return 0;
}

uint64_t names_version(const struct names *names, const char *chars)
{
	const struct name *name = table_find(&names->table, chars, strlen(chars));

	return name ? name->edition->version : 0;
}

int names_publish(struct names *names, const struct publication *publication, uint64_t *version,
                  struct error *error)
{
	const char *chars = publication->name;
	struct name *name = table_find(&names->table, chars, strlen(chars));
	uint64_t current = name ? name->edition->version : 0;
	struct edition *edition;

	if ((name && check_owner(name, publication->uid, error) < 0) ||
	    check_version(chars, current, publication->if_version, error) < 0 ||
	    bundle_seal(publication->bundle, error) < 0 ||
	    edition_new(chars, (name ? current : names->highest_deleted_version) + 1, &edition,
	                error) < 0)
		return -1;
	if (!name && name_new(names, chars, publication->uid, &name, error) < 0) {
		edition_unref(edition);
		return -1;
	}

	bundle_ref(publication->bundle);
	name_clear(name);
	name->bundle = publication->bundle;
	name->edition = edition;
	name->ephemerals = publication->ephemerals;
	if (name->ephemerals)
		DL_APPEND(*name->ephemerals, name);
	*version = edition->version;
	return 0;
}

int names_unpublish(struct names *names, const char *chars, uid_t uid, struct error *error)
{
	struct name *name;

	if (names_find(names, chars, &name, error) < 0 || check_owner(name, uid, error) < 0)
		return -1;

	names_remove(names, name);
	return 0;
}

void names_deinit(struct names *names)
{
	struct name *name;

	while ((name = table_first(&names->table)))
		names_remove(names, name);
}
