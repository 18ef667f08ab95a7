/* Brings a version home, from the host or from disk. */
#pragma once

#include "daemon/tiers/move.h"

/*
 * For a name that is not at home, unless it is on its way already. The opens among the store's
 * arrivals are answered at its end, or with its failure, even if that comes at once.
 */
void ascent_start(struct movers *all, struct name *name, const char *reason);
