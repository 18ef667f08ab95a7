/* Who may use memory, by the rules for files. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "src/base/error.h"

struct credentials {
	pid_t pid; /* 0 if it is not visible from the daemon's namespace */
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	size_t n_groups;
};

struct ownership {
	uid_t owner;
	gid_t group;
	mode_t mode;
};

int ownership_check(const struct ownership *ownership, const struct credentials *user,
                    bool writable, struct error *error);
