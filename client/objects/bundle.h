/*
 * An opened bundle: one handle on it, and its manifest. An entry gets a handle of its own when the
 * program first asks for it, which takes no reply. The ids are set aside as the bundle is opened.
 */
#pragma once

#include "client/objects/handle.h"
#include "src/manifest/manifest.h"

struct tcopy_keys {
	atomic_uint n_refs;
	struct manifest manifest;
};

struct tcopy_bundle {
	tcopy_client *client;
	uint64_t handle;
	char *name; /* NULL if it has none */
	uint64_t version, version_id;
	uint32_t owner; /* of the name */
	bool is_own, writable, dormant;
	tcopy_keys *keys;
	struct manifest sparse; /* the keys' manifest, for single lookups; it owns its descriptor */
	char *text;             /* of the metadata */
	tcopy_metadatum *metadata;
	size_t n_metadata;
	uint64_t first_id; /* of its entries' handles */

	/* Under the client's lock. */
	uint64_t *is_taken; /* a bit for each entry that has had a handle; NULL before the first */
	tcopy_entry *entries; /* once all have */
};

/*
 * Sends a request that is answered by a Bundle. It takes @handle, even if it fails: the table's
 * handle on that bundle, or 0 if the reply brings a new one.
 */
int bundle_fetch(tcopy_client *client, uint64_t handle, Tcopy__Request *request,
                 tcopy_bundle **bundlep, struct error *error);
/* Its second half, for an exchange that has such a reply. */
int bundle_take_reply(tcopy_client *client, uint64_t handle, struct exchange *exchange,
                      tcopy_bundle **bundlep, struct error *error);
void bundle_free(tcopy_bundle *bundle);
void keys_unref(tcopy_keys *keys);

/* Lists a manifest's metadata, and borrows its @text. Pass the list to free(). */
int metadata_split(const char *text, size_t n_bytes, tcopy_metadatum **metadatap, size_t *count,
                   struct error *error);

static inline size_t bundle_count(const tcopy_bundle *bundle)
{
	return bundle->keys->manifest.header.n_entries;
}

/* A NULL @key finds the only tensor. */
int bundle_find(tcopy_bundle *bundle, const char *key, tcopy_tensor *tensor, struct error *error);
int bundle_list(tcopy_bundle *bundle, const tcopy_entry **entriesp, struct error *error);
/* Says that it has no such key, and which is nearest. Always fails. */
int bundle_refuse_key(const tcopy_bundle *bundle, const char *key, struct error *error);
/* A mere description, which holds nothing: pass it to free(). NULL after a failure. */
struct handle *bundle_describe_entry(const tcopy_bundle *bundle, size_t number,
                                     struct error *error);
