/* Asking the daemon about a name. */
#pragma once

#include "client/link/client.h"

/* Leaves in the @exchange what the daemon knows of a name. @row is NULL if that is absent. */
int name_look_up(tcopy_client *client, const char *name, struct exchange *exchange,
                 const Tcopy__Names__Name **row, struct error *error);

/* Waits until @name has a later @version, and gives that. Running out of time is ERROR_TIMEOUT. */
int name_await_version(tcopy_client *client, const char *name, uint64_t *version,
                       struct error *error);
