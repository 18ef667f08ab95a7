/* What the kernel tells about the process at the other end of a socket. */
#pragma once

#include "daemon/memory/ownership.h"

/* The caller frees the groups. */
int peer_get_credentials(int socket, struct credentials *credentials, struct error *error);

/*
 * Returns a descriptor that becomes readable once the process is dead, -ESRCH if it already is, or
 * another negative errno if there is no way to know.
 */
int peer_watch_death(int socket, pid_t pid);
