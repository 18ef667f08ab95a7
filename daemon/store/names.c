#include "daemon/store/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/work/id.h"
#include "src/base/spelling.h"

#define NAME_BYTES 512
#define SEGMENT_BYTES 32

/* The catalogue has a copy of a small manifest for each name, and of a large one's segments. */
static uint64_t charge_for(const struct version *version, const struct bundle *bundle)
{
	return NAME_BYTES +
	       2 * (strlen(version->name) + strlen(version->source) +
	            strlen(version->first_source)) +
	       MIN(bundle->charge, MANIFEST_INLINE_BYTES) +
	       SEGMENT_BYTES * bundle->placement.n_segments;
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

static int ephemeral_new(struct publication *publication, struct error *error)
{
	struct ephemeral *ephemeral = malloc(sizeof(*ephemeral));

	if (!ephemeral)
		return error_no_memory(error);

	*ephemeral = (struct ephemeral){ .table = publication->ephemerals,
		                         .id = publication->version->id,
		                         .name = publication->target };
	if (table_add(ephemeral->table, &ephemeral->link, &ephemeral->id, sizeof(ephemeral->id),
	              error) < 0) {
		free(ephemeral);
		return -1;
	}
	publication->ephemeral = ephemeral;
	return 0;
}

static void ephemeral_free(struct ephemeral *ephemeral)
{
	if (ephemeral)
		table_remove(ephemeral->table, &ephemeral->link);
	free(ephemeral);
}

/* Lets go of the current version, if there is one. */
static void name_clear(struct name *name)
{
	ephemeral_free(name->ephemeral);
	if (name->version) {
		name->version->superseded = true;
		account_refund(name->publisher, ALLOWANCE_BUNDLES,
		               charge_for(name->version, name->bundle));
	}
	version_unref(name->version);
	bundle_unref(name->bundle);
}

void names_remove(struct names *names, struct name *name)
{
	names->highest_deleted_version = MAX(names->highest_deleted_version, name->version->number);
	if (names->bookmark == name)
		names->bookmark = table_next(&name->link);
	table_remove(&names->table, &name->link);
	name_clear(name);
	free(name);
}

int name_check_owner(const struct version *version, uid_t uid, struct error *error)
{
	if (uid != version->owner && uid != 0)
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "the name %s belongs to uid %u, not to uid %u",
		                 text_quote(version->name).chars, version->owner, uid);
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

	return name ? name->version->number : 0;
}

int names_check(const struct names *names, const char *chars, uid_t uid, const uint64_t *if_version,
                struct error *error)
{
	const struct name *name = table_find(&names->table, chars, strlen(chars));

	if (name && name_check_owner(name->version, uid, error) < 0)
		return -1;
	return check_version(chars, name ? name->version->number : 0, if_version, error);
}

int names_prepare(struct names *names, struct publication *publication, struct error *error)
{
	const char *chars = publication->name;
	struct name *name = table_find(&names->table, chars, strlen(chars));
	uint64_t latest = name ? name->version->number : names->highest_deleted_version;
	const char *first_source = name ? name->version->first_source : publication->first_source;
	uid_t uid = publication->publisher->uid;

	if (names_check(names, chars, uid, publication->if_version, error) < 0 ||
	    version_new(chars, latest + 1, publication->source, first_source, &publication->version,
	                error) < 0)
		return -1;
	if (account_charge(publication->publisher, ALLOWANCE_BUNDLES,
	                   charge_for(publication->version, publication->bundle), error) < 0) {
		version_unref(publication->version);
		return -1;
	}

	publication->target = name;
	publication->ephemeral = NULL;
	if ((!name && name_new(names, chars, uid, &publication->target, error) < 0) ||
	    (publication->ephemerals && ephemeral_new(publication, error) < 0)) {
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
	name->version = publication->version;
	name->version->owner = name->owner;
	name->publisher = publication->publisher;
	name->ephemeral = publication->ephemeral;
}

void names_abandon(struct names *names, const struct publication *publication)
{
	struct name *name = publication->target;

	account_refund(publication->publisher, ALLOWANCE_BUNDLES,
	               charge_for(publication->version, publication->bundle));
	version_unref(publication->version);
	ephemeral_free(publication->ephemeral);
	if (name && !name->version) {
		table_remove(&names->table, &name->link);
		free(name);
	}
}
