/* One connection's references to tensors and bundles. A zeroed table is empty. */
#pragma once

#include "daemon/registry/bundle.h"

struct handle {
	struct table_link link;
	uint64_t id;
	struct tensor *tensor; /* one of these two */
	struct bundle *bundle;
	bool writable;
};

struct handles {
	struct table table;
};

/* The new handle holds a reference of its own. */
int handles_add_tensor(struct handles *handles, struct tensor *tensor, bool writable,
                       struct handle **handlep, struct error *error);
int handles_add_bundle(struct handles *handles, struct bundle *bundle, bool writable,
                       struct handle **handlep, struct error *error);

int handles_find(const struct handles *handles, uint64_t id, struct handle **handlep,
                 struct error *error);
int handles_find_tensor(const struct handles *handles, uint64_t id, struct handle **handlep,
                        struct error *error);
int handles_find_bundle(const struct handles *handles, uint64_t id, struct handle **handlep,
                        struct error *error);

/* An unknown id is nothing to do. */
void handles_delete(struct handles *handles, uint64_t id);
void handles_deinit(struct handles *handles);
