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
	       (bundle ? MIN(bundle->charge, MANIFEST_INLINE_BYTES) +
	                         SEGMENT_BYTES * bundle->placement.n_segments
	               : 0);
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
		version_cancel_move(name->version);
		lru_remove(&name->version->use);
		account_refund(name->publisher, ALLOWANCE_BUNDLES, name->charge);
	}
	version_unref(name->version);
}

void names_remove(struct names *names, struct name *name)
{
	names->highest_deleted_version = MAX(names->highest_deleted_version, name->version->number);
	if (names->bookmark == name)
		names->bookmark = table_next(&name->link);
	table_remove(&names->table, &name->link);
	name_clear(name);
	bundle_unref(name->bundle);
	stored_unref(name->stored);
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

struct name *names_get(const struct names *names, const char *chars)
{
	return table_find(&names->table, chars, strlen(chars));
}

struct name *names_get_by_version(const struct names *names, const struct version *version)
{
	return version->superseded ? NULL : names_get(names, version->name);
}

int names_find(const struct names *names, const char *chars, struct name **namep,
               struct error *error)
{
	struct name *name = names_get(names, chars);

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
	const struct name *name = names_get(names, chars);

	return name ? name->version->number : 0;
}

int names_check(const struct names *names, const char *chars, uid_t uid, const uint64_t *if_version,
                struct error *error)
{
	const struct name *name = names_get(names, chars);

	if (name && name_check_owner(name->version, uid, error) < 0)
		return -1;
	return check_version(chars, name ? name->version->number : 0, if_version, error);
}

int names_make_version(const struct names *names, const char *chars, uid_t uid, const char *source,
                       struct version **versionp, struct error *error)
{
	const struct name *name = names_get(names, chars);
	uint64_t latest = name ? name->version->number : names->highest_deleted_version;

	if (version_new(chars, latest + 1, source, name ? name->version->first_source : source,
	                versionp, error) < 0)
		return -1;
	(*versionp)->owner = name ? name->owner : uid;
	return 0;
}

int names_prepare(struct names *names, struct publication *publication, struct error *error)
{
	const struct version *version = publication->version;

	publication->charge = charge_for(version, publication->bundle);
	if (account_charge(publication->publisher, ALLOWANCE_BUNDLES, publication->charge, error) <
	    0)
		return -1;

	publication->target = names_get(names, version->name);
	publication->ephemeral = NULL;
	if ((!publication->target &&
	     name_new(names, version->name, version->owner, &publication->target, error) < 0) ||
	    (publication->ephemerals && ephemeral_new(publication, error) < 0)) {
		names_abandon(names, publication);
		return -1;
	}
	return 0;
}

void names_commit(struct names *names, const struct publication *publication)
{
	struct name *name = publication->target;

	name_clear(name);
	name->version = version_ref(publication->version);
	name->owner = name->version->owner;
	name->charge = publication->charge;
	name->publisher = publication->publisher;
	name->ephemeral = publication->ephemeral;
	version_touch(name->version);
	names_place(names, name, publication->bundle, publication->stored);
}

void names_abandon(struct names *names, const struct publication *publication)
{
	struct name *name = publication->target;

	account_refund(publication->publisher, ALLOWANCE_BUNDLES, publication->charge);
	ephemeral_free(publication->ephemeral);
	if (name && !name->version) {
		table_remove(&names->table, &name->link);
		free(name);
	}
}

void names_place(struct names *names, struct name *name, struct bundle *bundle,
                 struct stored *stored)
{
	struct bundle *old_bundle = name->bundle;
	struct stored *old_stored = name->stored;
	struct version *version = name->version;

	name->bundle = bundle ? bundle_ref(bundle) : NULL;
	name->stored = stored_ref(stored);
	if (!bundle || (version->policy.evict == EVICTION_NEVER && !version->move &&
	                (!stored || version->policy.is_persistent)))
		lru_remove(&version->use);
	else if (!version->use.list)
		lru_append(&names->uses, &version->use);
	bundle_unref(old_bundle);
	stored_unref(old_stored);
}

enum tier name_tier(const struct name *name)
{
	return !name->bundle ? TIER_DISK : name->bundle->homes ? TIER_HOST : TIER_HOME;
}

struct text name_tier_text(const struct name *name)
{
	if (!name->bundle)
		return (struct text){ "disk" };
	return name->bundle->placement.home ? device_text(name->bundle->placement.home)
	                                    : (struct text){ "cpu" };
}

uint64_t name_count_bytes(const struct name *name)
{
	return name->bundle ? name->bundle->placement.n_bytes : name->stored->n_bytes;
}
