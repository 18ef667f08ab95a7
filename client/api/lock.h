/* Advisory locks on names. A lock ends with its daemon, and its holder must not go on unawares. */
#pragma once

#include "client/link/client.h"

/*
 * Refuses to change @name if the client has taken its lock and then lost it. If it holds that
 * still, it ties the @exchange to the lock's connection.
 */
int locks_guard(tcopy_client *client, const char *name, struct exchange *exchange,
                struct error *error);

/* Whether the program has taken @name's lock through this client, and not yet released it. */
bool locks_caller_holds(tcopy_client *client, const char *name);
/* As tcopy_lock_acquire(), with checked arguments, for a lock that is not the program's. */
int lock_acquire_for_library(tcopy_client *client, const char *name,
                             const tcopy_lock_options *options, tcopy_lock **lockp,
                             struct error *error);

/* In a forked child, which holds none of them. */
void locks_after_fork(tcopy_client *client);
