/*
 * The router: it chooses where a copy list's pairs between tensors run. A request costs more than
 * most copies do, so they run in this process wherever that needs no new mapping, or one that will
 * be used again. Pairs with an array always run here.
 */
#pragma once

#include "client/copy/copy_list.h"

/*
 * Between tensors, and of the wider side. Nothing interrupts a copy on this process's threads, so a
 * longer one is the daemon's, where it is as fast.
 */
#define ROUTE_MAX_BYTES (256 * MIB)

/* For a closed list. If the caller will not wait, nothing is chosen that would make it. */
int route_choose(struct copy_list *copies, bool waits, struct error *error);
