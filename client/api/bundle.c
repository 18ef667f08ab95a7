/* Opening a bundle, and reading it. */
#include "client/objects/bundle.h"
#include "client/api/api.h"
#include "client/link/wait.h"
#include "client/objects/move_watch.h"
#include "client/objects/name.h"

/* The daemon answers once the name is at home. */
static int open_once(tcopy_client *client, const char *name, Tcopy__Request *request,
                     struct long_wait *wait, tcopy_bundle **bundlep, struct error *error)
{
	struct move_watch watch;
	int r;

	move_watch_begin(&watch, client, name, &wait->patience);
	r = bundle_fetch(client, 0, request, bundlep, error);
	move_watch_end(&watch);
	if (r == 0 || !watch.has_asked ||
	    (error->code != ERROR_TIMEOUT && error->code != ERROR_CANCELLED))
		return r;

	wait_call_off(&client->link, request->id);
	if (error->code == ERROR_TIMEOUT && watch.n_bytes > 0)
		error_set(error, ERROR_TIMEOUT,
		          "%s is still being brought back, and %s of its %s have come",
		          text_quote(name).chars, text_size(watch.n_moved_bytes).chars,
		          text_size(watch.n_bytes).chars);
	return -1;
}

/*
 * A version that ends a wait may be deleted again, or have lost its lender. Then the wait goes
 * on.
 */
static int open_patiently(tcopy_client *client, const char *name, const tcopy_open_options *options,
                          struct long_wait *wait, tcopy_bundle **bundlep, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Open open = TCOPY__OPEN__INIT;
	uint64_t seen = options->newer_than;

	open.name = wire_from_string(name);
	open.writable = options->writable;
	open.newer_than = options->newer_than;
	WIRE_SET_REQUEST(&request, OPEN, open, &open);
	while (open_once(client, name, &request, wait, bundlep, error) < 0) {
		bool is_early = (error->code == ERROR_NOT_FOUND || error->code == ERROR_TIMEOUT) &&
		                long_wait_has_time(wait);

		if (is_early && (name_await_version(client, name, &seen, error) == 0 ||
		                 error->code == ERROR_TIMEOUT))
			continue;
		if (!long_wait_outlasts_restart(wait, error))
			return -1;
		seen = options->newer_than;
	}
	return 0;
}

tcopy_status tcopy_open(tcopy_client *client, const char *name, const tcopy_open_options *options,
                        tcopy_bundle **bundle)
{
	tcopy_open_options chosen;
	struct long_wait wait;
	struct error error;
	int r;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    api_require(bundle, &error) < 0 || api_read_struct(&chosen, options, &error) < 0 ||
	    timeout_check(chosen.timeout_ms, &error) < 0)
		return api_return(-1, &error);

	long_wait_begin(&wait, chosen.timeout_ms, chosen.progress, chosen.context);
	r = open_patiently(client, name, &chosen, &wait, bundle, &error);
	patience_pop();
	return api_return(r, &error);
}

/* 0 if the name is absent. */
static int get_version_id(tcopy_client *client, const char *name, uint64_t *version_id,
                          struct error *error)
{
	struct exchange exchange = { 0 };
	const Tcopy__Names__Name *row;
	int r = name_look_up(client, name, &exchange, &row, error);

	if (r == 0)
		*version_id = row ? row->edition : 0;
	exchange_deinit(&client->link, &exchange);
	return r;
}

tcopy_status tcopy_bundle_is_current(const tcopy_bundle *bundle, bool *current)
{
	uint64_t version_id = 0;
	struct error error;

	if (api_require(bundle, &error) < 0 || api_require(current, &error) < 0 ||
	    (bundle->name && get_version_id(bundle->client, bundle->name, &version_id, &error) < 0))
		return api_return(-1, &error);

	*current = version_id == bundle->version_id;
	return TCOPY_OK;
}

void tcopy_bundle_close(tcopy_bundle *bundle)
{
	if (bundle)
		bundle_free(bundle);
}

const char *tcopy_bundle_name(const tcopy_bundle *bundle)
{
	return bundle ? bundle->name : NULL;
}

uint64_t tcopy_bundle_version(const tcopy_bundle *bundle)
{
	return bundle ? bundle->version : 0;
}

bool tcopy_bundle_owner(const tcopy_bundle *bundle, uint32_t *uid, bool *is_own)
{
	if (!bundle || !bundle->name)
		return false;

	if (uid)
		*uid = bundle->owner;
	if (is_own)
		*is_own = bundle->is_own;
	return true;
}

const tcopy_entry *tcopy_bundle_entries(const tcopy_bundle *bundle, size_t *n_entries)
{
	const tcopy_entry *entries = NULL;
	struct error error;

	if (bundle && bundle_list((tcopy_bundle *)bundle, &entries, &error) < 0)
		api_return(-1, &error);
	if (n_entries)
		*n_entries = bundle ? bundle_count(bundle) : 0;
	return entries;
}

const tcopy_metadatum *tcopy_bundle_metadata(const tcopy_bundle *bundle, size_t *n_metadata)
{
	if (n_metadata)
		*n_metadata = bundle ? bundle->n_metadata : 0;
	return bundle ? bundle->metadata : NULL;
}

tcopy_status tcopy_bundle_find(const tcopy_bundle *bundle, const char *key, tcopy_tensor *tensor)
{
	struct error error;

	if (api_require(bundle, &error) < 0 || api_require(tensor, &error) < 0)
		return api_return(-1, &error);
	return api_return(bundle_find((tcopy_bundle *)bundle, key, tensor, &error), &error);
}

tcopy_keys *tcopy_bundle_keys(const tcopy_bundle *bundle)
{
	if (bundle)
		bundle->keys->n_refs++;
	return bundle ? bundle->keys : NULL;
}

size_t tcopy_keys_count(const tcopy_keys *keys)
{
	return keys ? keys->manifest.header.n_entries : 0;
}

const char *tcopy_keys_at(const tcopy_keys *keys, size_t index)
{
	return index < tcopy_keys_count(keys) ? manifest_key(&keys->manifest, index) : NULL;
}

bool tcopy_keys_contain(const tcopy_keys *keys, const char *key)
{
	size_t number;

	return keys && key && manifest_find(&keys->manifest, key, &number);
}

void tcopy_keys_free(tcopy_keys *keys)
{
	keys_unref(keys);
}
