#include "client/objects/bundle.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/base/spelling.h"

/* So many are made while the client's lock is held, and then in one turn of the daemon. */
#define ENTRIES_PER_TAKE 1024

/* The daemon's own ids are lower. No two clients of a process choose the same. */
static _Atomic uint64_t next_chosen_id = UINT64_C(1) << 63;

void keys_unref(tcopy_keys *keys)
{
	if (!keys || atomic_fetch_sub(&keys->n_refs, 1) > 1)
		return;

	manifest_deinit(&keys->manifest);
	free(keys);
}

/* Takes the exchange's descriptor. */
static int read_manifest(tcopy_bundle *bundle, struct exchange *exchange, struct error *error)
{
	ProtobufCBinaryData bytes = exchange->reply->bundle->manifest;
	tcopy_keys *keys = bundle->keys = calloc(1, sizeof(*keys));

	if (!keys)
		return error_no_memory(error);

	keys->n_refs = 1;
	if (exchange->fd == FRAME_LOST_FD)
		return error_errno(error, EMFILE, "cannot receive a manifest");
	if ((exchange->fd >= 0
	             ? manifest_init_file(&keys->manifest, exchange->fd, error)
	             : manifest_init_copy(&keys->manifest, bytes.data, bytes.len, error)) < 0)
		return -1;

	bundle->sparse = exchange->fd >= 0 ? manifest_sparse(&keys->manifest, exchange->fd)
	                                   : keys->manifest;
	exchange->fd = FRAME_NO_FD;
	return 0;
}

int metadata_split(const char *text, size_t n_bytes, tcopy_metadatum **metadatap, size_t *count,
                   struct error *error)
{
	tcopy_metadatum *metadata;
	size_t n_ends = 0;

	for (size_t i = 0; i < n_bytes; i++)
		n_ends += text[i] == '\0';
	metadata = calloc(n_ends / 2 + 1, sizeof(*metadata));
	if (!metadata)
		return error_no_memory(error);

	for (size_t i = 0; i < n_ends / 2; i++) {
		const char *value = text + strlen(text) + 1;

		metadata[i] = (tcopy_metadatum){ text, value };
		text = value + strlen(value) + 1;
	}
	*metadatap = metadata;
	*count = n_ends / 2;
	return 0;
}

static int read_metadata(tcopy_bundle *bundle, struct error *error)
{
	const struct manifest *manifest = &bundle->sparse;
	size_t n_bytes = manifest->header.metadata_bytes;

	if (manifest->is_sparse && !(bundle->text = malloc(n_bytes + 1)))
		return error_no_memory(error);
	return metadata_split(manifest_read(manifest, manifest->at.metadata, n_bytes, bundle->text),
	                      n_bytes, &bundle->metadata, &bundle->n_metadata, error);
}

static int read_reply(tcopy_bundle *bundle, struct exchange *exchange, struct error *error)
{
	const Tcopy__Bundle *message = exchange->reply->bundle;

	if (!bundle->handle && handle_add_bundle(bundle->client, message->handle, error) < 0)
		return -1;

	bundle->handle = message->handle;
	bundle->version = message->version;
	bundle->version_id = message->edition;
	bundle->owner = message->owner;
	bundle->is_own = message->own;
	bundle->writable = message->writable;
	bundle->dormant = message->dormant;
	if (message->name.len > 0 &&
	    !(bundle->name = strndup(wire_chars(message->name), message->name.len)))
		return error_no_memory(error);
	if (read_manifest(bundle, exchange, error) < 0)
		return -1;

	bundle->first_id = atomic_fetch_add(&next_chosen_id, bundle_count(bundle));
	return read_metadata(bundle, error);
}

void bundle_free(tcopy_bundle *bundle)
{
	struct error already_deleted;

	for (size_t word = 0; bundle->is_taken && word <= bundle_count(bundle) / 64; word++)
		for (uint64_t left = bundle->is_taken[word]; left; left &= left - 1)
			handle_delete(bundle->client,
			              bundle->first_id + 64 * word +
			                      (uint64_t)__builtin_ctzll(left),
			              &already_deleted);
	handle_delete(bundle->client, bundle->handle, &already_deleted);
	client_unref(bundle->client);
	if (bundle->sparse.is_sparse)
		close(bundle->sparse.fd);
	keys_unref(bundle->keys);
	free(bundle->name);
	free(bundle->is_taken);
	free(bundle->entries);
	free(bundle->text);
	free(bundle->metadata);
	free(bundle);
}

static struct handle *describe_entry(const tcopy_bundle *bundle, const struct manifest *manifest,
                                     size_t number, struct error *error)
{
	struct manifest_segment segment;
	struct manifest_storage storage;
	struct manifest_entry entry;
	struct handle fields;

	if (manifest_get_entry(manifest, number, &entry, error) < 0 ||
	    manifest_get_storage(manifest, entry.storage, &storage, error) < 0)
		return NULL;

	segment = manifest_get_segment(manifest, storage.segment);
	fields = (struct handle){
		.id = bundle->first_id + number,
		.bundle = bundle->handle,
		.writable = bundle->writable && entry.writable,
		.pinned = segment.pinned,
		.borrowed = segment.borrowed,
		.dormant = bundle->dormant && segment.sharing != SHARING_MEMFD,
		.sharing = segment.sharing,
		.storage = storage.id,
		.storage_bytes = storage.n_bytes,
		.segment = segment.id,
		.segment_offset = storage.offset,
		.owner = segment.owner,
		.group = segment.group,
		.mode = segment.mode,
	};
	memcpy(fields.device.bytes, segment.device, sizeof(fields.device.bytes));
	return handle_new(&fields, &entry.layout, error);
}

struct handle *bundle_describe_entry(const tcopy_bundle *bundle, size_t number, struct error *error)
{
	return describe_entry(bundle, &bundle->keys->manifest, number, error);
}

static bool is_taken(const tcopy_bundle *bundle, size_t number)
{
	return bundle->is_taken[number / 64] >> number % 64 & 1;
}

/* The daemon is told last, so a failure leaves nothing to undo there. */
static int take_run_locked(tcopy_bundle *bundle, size_t first, size_t count, struct error *error)
{
	const struct manifest *manifest = count == 1 ? &bundle->sparse : &bundle->keys->manifest;
	struct table *handles = &bundle->client->handles;
	Tcopy__Take take = TCOPY__TAKE__INIT;
	struct handle *made[ENTRIES_PER_TAKE];
	uint32_t n_made = 0;
	int r = 0;

	take.bundle = bundle->handle;
	take.first_entry = (uint32_t)first;
	take.first_handle = bundle->first_id + first;
	while (r == 0 && n_made < count) {
		struct handle *handle = describe_entry(bundle, manifest, first + n_made, error);

		r = handle ? table_add(handles, &handle->link, &handle->id, sizeof(handle->id),
		                       error)
		           : -1;
		if (r == 0)
			made[n_made++] = handle;
		else
			free(handle);
	}
	take.count = n_made;
	if (r == 0)
		r = link_queue_take(&bundle->client->link, &take, error);

	for (size_t i = 0; i < n_made; i++) {
		if (r == 0) {
			bundle->is_taken[(first + i) / 64] |= UINT64_C(1) << (first + i) % 64;
			continue;
		}
		table_remove(handles, &made[i]->link);
		free(made[i]);
	}
	return r;
}

/* After tcopy_delete_all() the entries' ids are those of deleted tensors. */
static int take_locked(tcopy_bundle *bundle, size_t first, size_t end, struct error *error)
{
	if (!table_find(&bundle->client->handles, &bundle->handle, sizeof(bundle->handle)))
		return 0;
	if (!bundle->is_taken)
		bundle->is_taken = calloc(bundle_count(bundle) / 64 + 1, sizeof(*bundle->is_taken));
	if (!bundle->is_taken)
		return error_no_memory(error);

	for (size_t count; first < end; first += MAX(count, 1)) {
		for (count = 0; first + count < end && !is_taken(bundle, first + count);)
			count++;
		if (count > 0 && take_run_locked(bundle, first, count, error) < 0)
			return -1;
	}
	return 0;
}

static int take(tcopy_bundle *bundle, size_t first, size_t end, struct error *error)
{
	int r = 0;

	for (; r == 0 && first < end; first += ENTRIES_PER_TAKE) {
		pthread_mutex_lock(&bundle->client->lock);
		r = take_locked(bundle, first, MIN(first + ENTRIES_PER_TAKE, end), error);
		pthread_mutex_unlock(&bundle->client->lock);
	}
	return r;
}

int bundle_take_reply(tcopy_client *client, uint64_t handle, struct exchange *exchange,
                      tcopy_bundle **bundlep, struct error *error)
{
	tcopy_bundle *bundle = calloc(1, sizeof(*bundle));
	int r;

	if (!bundle) {
		if (handle_delete(client, handle, error) < 0)
			link_abandon(&client->link, exchange);
		return error_no_memory(error);
	}

	bundle->client = client_ref(client);
	bundle->handle = handle;
	r = read_reply(bundle, exchange, error);
	/* A forked child inherits the entries that are not borrowed, but could not take them. */
	if (r == 0 && exchange->reply->bundle->borrowed)
		r = take(bundle, 0, bundle_count(bundle), error);
	if (r < 0)
		bundle_free(bundle);
	else
		*bundlep = bundle;
	return r;
}

int bundle_fetch(tcopy_client *client, uint64_t handle, Tcopy__Request *request,
                 tcopy_bundle **bundlep, struct error *error)
{
	struct exchange exchange = { 0 };
	struct error ignored;
	int r = link_call(&client->link, request, TCOPY__REPLY__KIND_BUNDLE, &exchange, error);

	if (r == 0)
		r = bundle_take_reply(client, handle, &exchange, bundlep, error);
	else
		handle_delete(client, handle, &ignored);
	exchange_deinit(&client->link, &exchange);
	return r;
}

static struct text title(const tcopy_bundle *bundle)
{
	return bundle->name ? text_quote(bundle->name) : (struct text){ "the bundle" };
}

int bundle_refuse_key(const tcopy_bundle *bundle, const char *key, struct error *error)
{
	struct spelling spelling = spelling_begin(key);

	for (size_t i = 0; i < bundle_count(bundle) &&
	                   spelling_consider(&spelling, manifest_key(&bundle->keys->manifest, i));)
		i++;
	return error_set(error, ERROR_NOT_FOUND, "%s has no key %s%s", title(bundle).chars,
	                 text_quote(key).chars, spelling_hint(&spelling).chars);
}

int bundle_find(tcopy_bundle *bundle, const char *key, tcopy_tensor *tensor, struct error *error)
{
	size_t number = 0;

	if (!key && bundle_count(bundle) != 1)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "%s has %zu tensors, so a key must say which", title(bundle).chars,
		                 bundle_count(bundle));
	if (key && !manifest_find(&bundle->sparse, key, &number))
		return bundle_refuse_key(bundle, key, error);
	if (take(bundle, number, number + 1, error) < 0)
		return -1;

	tensor->id = bundle->first_id + number;
	return 0;
}

int bundle_list(tcopy_bundle *bundle, const tcopy_entry **entriesp, struct error *error)
{
	size_t count = bundle_count(bundle);
	tcopy_entry *entries;

	pthread_mutex_lock(&bundle->client->lock);
	*entriesp = bundle->entries;
	pthread_mutex_unlock(&bundle->client->lock);
	if (*entriesp)
		return 0;

	if (take(bundle, 0, count, error) < 0)
		return -1;
	entries = reallocarray(NULL, count + 1, sizeof(*entries));
	if (!entries)
		return error_no_memory(error);
	for (size_t i = 0; i < count; i++)
		entries[i] = (tcopy_entry){ manifest_key(&bundle->keys->manifest, i),
			                    { bundle->first_id + i } };

	/* Another thread may have been quicker. */
	pthread_mutex_lock(&bundle->client->lock);
	if (bundle->entries)
		free(entries);
	else
		bundle->entries = entries;
	*entriesp = bundle->entries;
	pthread_mutex_unlock(&bundle->client->lock);
	return 0;
}
