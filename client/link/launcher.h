/* Running `tcopyd --detach` with nothing of the caller's but its user, limits and environment. */
#pragma once

#include <sys/types.h>

#include "src/base/error.h"

/* @program is NULL for the default, and @socket is absolute. The caller reaps the process. */
int launcher_spawn(const char *program, const char *socket, int log_fd, pid_t *pid,
                   struct error *error);
