/*
 * An ordered map from keys to tensors, with metadata. It is built in parts, and fixed once
 * sealed.
 */
#pragma once

#include "daemon/store/account.h"
#include "daemon/store/tensor.h"

#define BUNDLE_MAX_ENTRIES 1000000

struct bundle_entry {
	struct table_link link;
	struct tensor *tensor;
	bool writable; /* as the handle that it was made from */
	char key[];
};

struct bundle {
	uint64_t n_refs;
	struct weak_ref *weak_refs;
	struct account *account; /* its maker's */
	uint64_t charge;
	struct tally tally;
	bool sealed;
	struct table keys;
	struct bundle_entry **entries;
	size_t n_entries;
	char *metadata; /* key, NUL, value, NUL, and so on */
	size_t metadata_bytes;

	/* Known when it is sealed. */
	bool has_borrowed;
	uint64_t n_bytes;          /* of its storages, each counted once */
	const struct device *home; /* of the largest of them, or NULL */
};

int bundle_new(struct account *account, struct bundle **bundlep, struct error *error);
struct bundle *bundle_ref(struct bundle *bundle);
void bundle_unref(struct bundle *bundle);

int bundle_add(struct bundle *bundle, const char *key, struct tensor *tensor, bool writable,
               struct error *error);
int bundle_add_metadata(struct bundle *bundle, const void *bytes, size_t n_bytes,
                        struct error *error);
int bundle_seal(struct bundle *bundle, struct error *error);

/* Refuses one that has a tensor which was read-only when it was added. */
int bundle_check_writable(const struct bundle *bundle, struct error *error);
/* Opening a bundle takes access to all its memory. */
int bundle_check_access(const struct bundle *bundle, const struct credentials *user, bool writable,
                        struct error *error);
