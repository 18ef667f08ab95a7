/* The process's clients, each of which a fork must clone. */
#pragma once

#include "client/lib/client.h"

/* No fork happens between these two, so none finds a socket that is not yet in the list. */
int fork_exclude(struct error *error);
void fork_allow(void);

/* Call it while forks are excluded. */
void fork_add_client(tcopy_client *client);
void fork_remove_client(tcopy_client *client);
