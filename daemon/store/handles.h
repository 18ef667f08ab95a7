/* One session's references to objects. */
#pragma once

#include "daemon/store/bundle.h"
#include "daemon/store/version.h"

/* Ids from here up are the client's to choose, for the entries that it takes from bundles. */
#define HANDLE_FIRST_CHOSEN (UINT64_C(1) << 63)

/* What a handle or a token gives its holder. */
struct grant {
	struct object *object;
	struct version *version; /* through which it was reached, or NULL */
	bool writable;
};

struct grant grant_ref(const struct grant *grant);
void grant_unref(const struct grant *grant);

struct handle {
	struct table_link link;
	uint64_t id;
	struct grant grant;
	uint32_t n_prepaid; /* of a bundle's: so many entries can be taken whatever the limit */
	bool is_writer;     /* it was counted as one */
	bool is_parked;     /* its client keeps it only until it has waited for its GPU */
};

struct handles {
	struct table table;
	struct table readings; /* how many of them there are for each version */
	struct account *account;
};

/* The new handle holds references of its own. */
int handles_add(struct handles *handles, const struct grant *grant, struct handle **handlep,
                struct error *error);
/* Another session's, under the same id. */
int handles_add_copy(struct handles *handles, const struct handle *original, struct error *error);

/* Charges for all entries of a sealed bundle's handle now, since taking them gets no reply. */
int handles_prepay(struct handles *handles, struct handle *handle, struct error *error);
/* Makes entries of that bundle tensors, with ids that count up from @first_id, unless that is 0. */
int handles_take_entries(struct handles *handles, struct handle *from, size_t first_entry,
                         size_t count, uint64_t first_id, struct handle **taken,
                         struct error *error);

int handles_find(const struct handles *handles, uint64_t id, struct handle **handlep,
                 struct error *error);
/* It refuses a borrowed tensor whose lender has gone, too. */
int handles_find_tensor(const struct handles *handles, uint64_t id, struct handle **handlep,
                        struct error *error);
int handles_find_bundle(const struct handles *handles, uint64_t id, struct handle **handlep,
                        struct error *error);

/* For both, an unknown id is nothing to do. */
void handles_park(struct handles *handles, uint64_t id);
void handles_delete(struct handles *handles, uint64_t id);

/* For a handle that handles_find_tensor() or handles_find_bundle() gave. */
static inline struct tensor *handle_tensor(const struct handle *handle)
{
	return CONTAINER_OF(handle->grant.object, struct tensor, object);
}

static inline struct bundle *handle_bundle(const struct handle *handle)
{
	return CONTAINER_OF(handle->grant.object, struct bundle, object);
}
