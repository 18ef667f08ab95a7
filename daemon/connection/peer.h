/* What the kernel tells about the process at the other end of a socket. */
#pragma once

#include "daemon/memory/ownership.h"

/* The caller frees the groups. */
int peer_get_credentials(int socket, struct credentials *credentials, struct error *error);
int peer_copy_credentials(const struct credentials *original, struct credentials *copy,
                          struct error *error);
/* 0 if it is unknown. */
pid_t peer_get_pid(int socket);

/*
 * Returns a descriptor that becomes readable once the process is dead, -ESRCH if it already is, or
 * another negative errno if there is no way to know.
 */
int peer_watch_death(int socket, pid_t pid);
