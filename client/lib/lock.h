/* Advisory locks on names. A lock ends with its daemon, and its holder must not go on unawares. */
#pragma once

#include "client/lib/client.h"

/*
 * Refuses to change @name if the client has taken its lock and then lost it. If it holds that
 * still, it ties the @exchange to the lock's connection.
 */
int locks_guard(tcopy_client *client, const char *name, struct exchange *exchange,
                struct error *error);

/* In a forked child, which holds none of them. */
void locks_after_fork(tcopy_client *client);
