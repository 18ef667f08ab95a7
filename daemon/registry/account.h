/* What one user has in the daemon, over all connections. An account lasts as long as the daemon. */
#pragma once

#include <sys/types.h>

#include "src/base/table.h"

struct account {
	struct table_link link;
	uid_t uid;
	size_t n_waits;
	size_t n_tokens;
	struct token *attached_tokens; /* in the order of their first attach */
};

/* A zeroed set is empty. */
struct accounts {
	struct table table;
};

int accounts_get(struct accounts *accounts, uid_t uid, struct account **accountp,
                 struct error *error);
void accounts_deinit(struct accounts *accounts);
