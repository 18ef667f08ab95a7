/*
 * The locks only spare the others the work. What makes a name load once is that the publish is
 * refused if it exists, so a publisher who takes no lock is never overwritten.
 */
#include "client/files/once.h"

#include <inttypes.h>
#include <string.h>

#include "client/api/lock.h"
#include "client/files/digest.h"
#include "client/files/source.h"
#include "client/objects/name.h"

#define WAYS_OUT "; choose another name, or load without once to replace it"

static int compare_sources(const struct once *once, const Tcopy__Names__Name *row,
                           struct error *error)
{
	json_t *current = json_loadb(wire_chars(row->source), row->source.len, 0, NULL);
	json_t *first = json_loadb(wire_chars(row->first_source), row->first_source.len, 0, NULL);
	struct error of_current = { 0 }, of_first = { 0 };
	json_t *wanted = NULL;
	int r;

	if (!current && !first)
		r = error_set(error, ERROR_CONFLICT,
		              "%s exists, but has no source: it was not loaded from a file, or "
		              "tcopy 0.1.0 loaded it" WAYS_OUT,
		              text_quote(once->name).chars);
	else
		r = once->describe(once->context, &wanted, error);

	if (r == 0 && !source_matches(current, wanted, &of_current) &&
	    !source_matches(first, wanted, &of_first))
		r = error_set(error, ERROR_CONFLICT, "%s exists, and was %sloaded with %s" WAYS_OUT,
		              text_quote(once->name).chars, current ? "" : "first ",
		              current ? of_current.message : of_first.message);
	json_decref(wanted);
	json_decref(first);
	json_decref(current);
	return r;
}

/* Gives 1 if the name is what the caller would load, and 0 if it is absent. */
static int take_existing(const struct once *once, uint64_t *version, struct error *error)
{
	struct exchange exchange = { 0 };
	const Tcopy__Names__Name *row;
	int r = name_look_up(once->client, once->name, &exchange, &row, error);

	if (r == 0 && row && !row->own)
		r = error_set(
			error, ERROR_CONFLICT,
			"%s exists, and its owner is another user, uid %u: choose another name, "
			"or open it if you trust that user",
			text_quote(once->name).chars, row->owner);
	else if (r == 0 && row && once->is_persistent && !row->persistent)
		r = error_set(error, ERROR_CONFLICT, "%s exists, and is not persistent" WAYS_OUT,
		              text_quote(once->name).chars);
	else if (r == 0 && row)
		r = compare_sources(once, row, error) < 0 ? -1 : 1;
	if (r > 0)
		*version = row->version;
	exchange_deinit(&once->client->link, &exchange);
	return r;
}

/* Threads of a client that holds the name's lock already take turns by another lock. */
static int take_turn(const struct once *once, tcopy_lock **lock, struct error *error)
{
	struct text inner = { "" };

	if (!locks_caller_holds(once->client, once->name))
		return lock_acquire_for_library(once->client, once->name, &once->lock_options, lock,
		                                error);

	text_append(&inner, "tcopy.once.%016" PRIx64,
	            digest_add(DIGEST_START, once->name, strlen(once->name)));
	return lock_acquire_for_library(once->client, inner.chars, &once->lock_options, lock,
	                                error);
}

/* Gives 0 if it has loaded, and 1 if another has. */
static int load_unless_present(const struct once *once, uint64_t *version, struct error *error)
{
	int r = take_existing(once, version, error);

	if (r != 0 || once->load(once->context, version, error) == 0)
		return r;
	if (error->code != ERROR_CONFLICT && error->code != ERROR_PERMISSION_DENIED)
		return -1;

	/* A publisher who takes no lock may have come first. If not, the load's error stands. */
	return take_existing(once, version, error) > 0 ? 1 : -1;
}

int once_run(const struct once *once, uint64_t *version, bool *has_loaded, struct error *error)
{
	int r = take_existing(once, version, error);
	tcopy_lock *lock;

	if (r == 0) {
		if (take_turn(once, &lock, error) < 0)
			return -1;
		r = load_unless_present(once, version, error);
		tcopy_lock_release(lock);
	}
	if (r < 0)
		return -1;

	*has_loaded = r == 0;
	return 0;
}
