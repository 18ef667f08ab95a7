/* One connection's references to tensors and bundles. */
#pragma once

#include "daemon/store/bundle.h"
#include "daemon/store/version.h"

/* What a handle or a token gives its holder. */
struct grant {
	struct tensor *tensor; /* one of these two */
	struct bundle *bundle;
	struct edition *edition; /* through which it was reached, or NULL */
	bool writable;
};

struct grant grant_ref(const struct grant *grant);
void grant_unref(const struct grant *grant);

struct handle {
	struct table_link link;
	uint64_t id;
	struct grant grant;
	bool is_parked; /* its client keeps it only until it has waited for its GPU */
};

struct handles {
	struct table table;
	struct account *account;
	size_t n_parked;
};

/* The new handle holds references of its own. */
int handles_add(struct handles *handles, const struct grant *grant, struct handle **handlep,
                struct error *error);

/* Under the same ids. Those on borrowed memory are left out: its lender would wait for them. */
int handles_clone(struct handles *copy, const struct handles *original, struct error *error);

int handles_find(const struct handles *handles, uint64_t id, struct handle **handlep,
                 struct error *error);
int handles_find_tensor(const struct handles *handles, uint64_t id, struct handle **handlep,
                        struct error *error);
int handles_find_bundle(const struct handles *handles, uint64_t id, struct handle **handlep,
                        struct error *error);

/* For both, an unknown id is nothing to do. */
void handles_park(struct handles *handles, uint64_t id);
void handles_delete(struct handles *handles, uint64_t id);
void handles_deinit(struct handles *handles);
