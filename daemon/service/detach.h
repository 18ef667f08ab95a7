/* tcopyd --detach: the process that was started waits until the daemon is ready, and then exits. */
#pragma once

#include "src/base/error.h"

/*
 * Returns only in a child, in a session of its own, with a socket on which that says READY=1. The
 * parent then exits 0, or if the child ends first, as the child did.
 */
int detach(int *parentp, struct error *error);
