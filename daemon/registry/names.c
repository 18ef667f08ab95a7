#include "daemon/registry/names.h"

#include <stdlib.h>
#include <string.h>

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
	name->version = names->highest_deleted_version;
	memcpy(name->chars, chars, length + 1);
	if (table_add(&names->table, &name->link, name->chars, length, error) < 0) {
		free(name);
		return -1;
	}
	*namep = name;
	return 0;
}

static void name_free(struct names *names, struct name *name)
{
	names->highest_deleted_version = MAX(names->highest_deleted_version, name->version);
	table_remove(&names->table, &name->link);
	bundle_unref(name->bundle);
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

int names_publish(struct names *names, const char *chars, struct bundle *bundle, uid_t uid,
                  uint64_t *version, struct error *error)
{
	struct name *name = table_find(&names->table, chars, strlen(chars));
	struct bundle *previous;

	if ((name && check_owner(name, uid, error) < 0) || bundle_seal(bundle, error) < 0 ||
	    (!name && name_new(names, chars, uid, &name, error) < 0))
		return -1;

	previous = name->bundle;
	name->bundle = bundle_ref(bundle);
	bundle_unref(previous);
	*version = ++name->version;
	return 0;
}

int names_unpublish(struct names *names, const char *chars, uid_t uid, struct error *error)
{
	struct name *name;

	if (names_find(names, chars, &name, error) < 0 || check_owner(name, uid, error) < 0)
		return -1;

	name_free(names, name);
	return 0;
}

void names_deinit(struct names *names)
{
	struct name *name;

	while ((name = table_first(&names->table)))
		name_free(names, name);
}
