/* Share, attach and revoke. */
#pragma once

#include "client/lib/client.h"

/* As tcopy_attach_from(). */
int token_pass(tcopy_client *client, tcopy_client *holder, tcopy_tensor held, tcopy_tensor *tensor,
               struct error *error);
