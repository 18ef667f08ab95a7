/*
 * Opens the state folder, and keeps other daemons out of it. A supervisor has a claim of its own,
 * so that none gets in while its daemon restarts.
 */
#pragma once

#include <limits.h>

#include "daemon/disk/file.h"

/* Each is a byte of the lock file. */
enum claimant {
	CLAIMANT_SUPERVISOR = 1,
	CLAIMANT_DAEMON = 2,
	CLAIMANT_BOTH = 3,
};

struct claim {
	struct directory directory;
	struct file lock;
	char path[PATH_MAX];
};

/* Makes the folder, if need be. It must not be moved, and needs claim_deinit() even if this fails.
 */
int claim_init(struct claim *claim, const char *path, enum claimant claimant, struct error *error);
void claim_deinit(struct claim *claim);
