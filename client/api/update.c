#include "client/api/update.h"

#include <stdlib.h>

#include "client/api/api.h"
#include "client/api/merged_metadata.h"
#include "client/copy/fence.h"

static void drop_tensors(struct update *update)
{
	struct error already_deleted;

	for (size_t i = 0; update->tensors && i < update->n_changes; i++)
		handle_delete(update->client, update->tensors[i].id, &already_deleted);
	free(update->tensors);
	update->tensors = NULL;
}

/* The daemon lets root change any name, but root's memory would lock the name's owner out. */
static int check_owner(const struct update *update, const tcopy_bundle *base, struct error *error)
{
	if (base->is_own || update->n_changes == 0)
		return 0;
	return error_set(error, ERROR_PERMISSION_DENIED,
	                 "the name %s belongs to uid %u, and only that user can add tensors to it",
	                 text_quote(update->name).chars, base->owner);
}

int update_begin(struct update *update, struct error *error)
{
	const tcopy_update_options *options = &update->options;
	struct revision revision = { .keys = update->keys, .n_changes = update->n_changes };
	const char *const *remove = options->remove;
	tcopy_bundle *base;

	if ((options->n_remove > 0 && api_require(remove, error) < 0) ||
	    (options->if_version &&
	     publish_try(update->client, update->name,
	                 &(tcopy_publish_options){ .if_version = options->if_version },
	                 error) < 0) ||
	    api_check(tcopy_open(update->client, update->name, NULL, &base), error) < 0)
		return -1;

	revision.base = base;
	if (check_owner(update, base, error) < 0 ||
	    revision_init(&revision, remove, options->n_remove, error) < 0) {
		revision_deinit(&revision);
		bundle_free(base);
		return -1;
	}

	if (update->tensors && !revisions_agree(&update->revision, &revision))
		drop_tensors(update);
	revision_deinit(&update->revision);
	tcopy_bundle_close(update->base);
	update->revision = revision;
	update->base = base;
	return 0;
}

static int put_changes(struct update *update, struct error *error)
{
	tcopy_put_options options = update->put;

	update->tensors = calloc(update->n_changes + 1, sizeof(*update->tensors));
	if (!update->tensors)
		return error_no_memory(error);

	options.keys = update->keys;
	options.floating_only = true;
	if (options.copying == TCOPY_COPY_IF_NEEDED)
		options.copying = TCOPY_COPY_ARRAYS;
	return put_all(update->client, update->inputs, update->n_changes, &options,
	               &update->revision.precedents, update->tensors, error);
}

/* This client's copies into the tensors that stay must come before the new version. */
static int settle_base(const struct update *update, struct error *error)
{
	const struct manifest *manifest = &update->base->keys->manifest;
	size_t count = manifest->header.n_storages;
	uint64_t *storages;
	int r;

	if (!fences_are_pending(update->client))
		return 0;
	storages = calloc(count + 1, sizeof(*storages));
	if (!storages)
		return error_no_memory(error);

	for (size_t i = 0; i < count; i++)
		storages[i] = manifest_places(manifest)[i].storage_id;
	r = fences_await_storages(update->client, storages, count, error);
	free(storages);
	return r;
}

/* A file notes a tie as one key for another, by which a later load would bring a removed key back.
 */
static void drop_tie_notes(const struct update *update, struct merged_metadata *metadata)
{
	size_t count = 0, number;

	for (size_t i = 0; i < metadata->count; i++) {
		tcopy_metadatum item = metadata->items[i];

		if (!strchr(item.key, '.') || !revision_removes(&update->revision, item.key) ||
		    !manifest_find(&update->base->keys->manifest, item.value, &number))
			metadata->items[count++] = item;
	}
	metadata->count = count;
}

static int try_once(struct update *update, uint64_t *version, struct error *error)
{
	const tcopy_update_options *options = &update->options;
	struct revision *revision = &update->revision;
	struct merged_metadata metadata = { 0 };
	int r = merged_metadata_init(&metadata, update->base, options->metadata,
	                             options->n_metadata, error);

	if (r == 0 && !update->tensors)
		r = put_changes(update, error);
	if (r == 0)
		r = revision_list(revision, update->tensors, error);
	if (r == 0)
		r = settle_base(update, error);
	if (r == 0) {
		drop_tie_notes(update, &metadata);
		r = publish_update(update->client, update->name, revision->entries,
		                   revision->n_entries, &revision->kept,
		                   &(tcopy_publish_options){ .metadata = metadata.items,
		                                             .n_metadata = metadata.count,
		                                             .if_version = options->if_version },
		                   version, error);
	}
	merged_metadata_deinit(&metadata);
	return r;
}

int update_finish(struct update *update, uint64_t *version, struct error *error)
{
	struct waiting waiting = waiting_begin(0);

	while (try_once(update, version, error) < 0) {
		uint64_t tried = update->base->version_id;

		/* A conflict on a name that has not moved on is no race: a lost lock, for one. */
		if (error->code != ERROR_CONFLICT || waiting_go_on(&waiting, error) < 0 ||
		    update_begin(update, error) < 0 || update->base->version_id == tried)
			return -1;
	}
	return 0;
}

void update_deinit(struct update *update)
{
	drop_tensors(update);
	revision_deinit(&update->revision);
	tcopy_bundle_close(update->base);
}

static int run(struct update *update, const tcopy_change *changes, uint64_t *version,
               struct error *error)
{
	const tcopy_metadatum *metadata = update->options.metadata;

	if ((update->n_changes > 0 && api_require(changes, error) < 0) ||
	    (update->options.n_metadata > 0 && api_require(metadata, error) < 0))
		return -1;
	if (update->n_changes > WIRE_MAX_BUNDLE_ENTRIES)
		return error_set(error, ERROR_LIMIT,
		                 "the update has %zu tensors, but the limit is %d",
		                 update->n_changes, WIRE_MAX_BUNDLE_ENTRIES);

	update->keys = calloc(update->n_changes + 1, sizeof(char *));
	update->inputs = calloc(update->n_changes + 1, sizeof(*update->inputs));
	if (!update->keys || !update->inputs)
		return error_no_memory(error);
	for (size_t i = 0; i < update->n_changes; i++) {
		update->keys[i] = changes[i].key;
		update->inputs[i] = changes[i].input;
	}
	return update_begin(update, error) < 0 ? -1 : update_finish(update, version, error);
}

tcopy_status tcopy_update(tcopy_client *client, const char *name, const tcopy_change *changes,
                          size_t n_changes, const tcopy_update_options *options, uint64_t *version)
{
	struct update update = { .client = client, .name = name, .n_changes = n_changes };
	struct error error;
	int r;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    api_read_struct(&update.options, options, &error) < 0 ||
	    api_read_struct(&update.put, update.options.put, &error) < 0)
		return api_return(-1, &error);

	r = run(&update, changes, version, &error);
	update_deinit(&update);
	free(update.inputs);
	free(update.keys);
	return api_return(r, &error);
}
