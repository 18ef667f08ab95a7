/* Finding the daemon. */
#pragma once

#include "proto/address.h"

/* Returns the descriptor, and leaves in @address where it leads. */
int dial(struct address *address, struct error *error);
