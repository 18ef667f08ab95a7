/* Share, attach and revoke. */
#pragma once

#include "client/lib/client.h"

/* Attaches to a tensor that another client of this process holds. It fails if their daemons differ.
 */
int token_pass(tcopy_client *client, tcopy_client *holder, tcopy_tensor held, tcopy_tensor *tensor,
               struct error *error);
