/*
 * The short way for the commonest copy: one pair on the host, already mapped, with no copy in
 * flight to wait for. It allocates nothing, and makes no request.
 */
#pragma once

#include "client/link/client.h"

/* Returns false, having written nothing, for any other copy, mistakes included. */
bool direct_copy(tcopy_client *client, const tcopy_pair *pair);
