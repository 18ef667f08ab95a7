/* What one user has in the daemon, over all connections. An account lasts as long as the daemon. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "src/base/table.h"

/* X(ID, its name in --user-limit, what it counts, the default limit) */
#define ALLOWANCES(X)                                                                \
	X(CONNECTIONS, "connections", "connections", 4096)                           \
	X(HANDLES, "handles", "handles", 16000000)                                   \
	X(BUNDLES, "bundles", "bytes in bundles' keys, metadata and names", 4 * GIB) \
	X(LARGE_BUNDLES, "large-bundles", "bundles of more than 16 KiB", 16000)      \
	X(TOKENS, "tokens", "tokens that nobody has attached", 250000)               \
	X(CHANNELS, "channels", "channels' writers and readers", 1024)               \
	X(WAITS, "waits", "waits and locks", 65536)

enum allowance {
#define X(id, name, what, limit) ALLOWANCE_##id,
	ALLOWANCES(X)
#undef X
	N_ALLOWANCES
};

extern const struct allowance_type {
	const char *name;
	const char *what;
	uint64_t default_limit;
} allowance_types[N_ALLOWANCES];

struct account {
	struct table_link link;
	uid_t uid;
	const uint64_t *limits;
	uint64_t used[N_ALLOWANCES];
	struct token *attached_tokens; /* in the order of their first attach */

	/* What its clients have not read. */
	struct backlog *backlogs;
	size_t n_unread_fds;
	size_t n_queued_bytes;
};

struct accounts {
	struct table table;
	uint64_t limits[N_ALLOWANCES];
};

/* It starts with no limits. */
void accounts_init(struct accounts *accounts);
int accounts_get(struct accounts *accounts, uid_t uid, struct account **accountp,
                 struct error *error);
void accounts_deinit(struct accounts *accounts);

bool account_has_room(const struct account *account, enum allowance allowance, uint64_t amount);
int account_charge(struct account *account, enum allowance allowance, uint64_t amount,
                   struct error *error);
void account_refund(struct account *account, enum allowance allowance, uint64_t amount);
