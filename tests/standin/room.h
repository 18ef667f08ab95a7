/* How much of a GPU's memory is free, and what a context costs. All under the one lock. */
#pragma once

#include "tests/standin/standin.h"

/* What this process's blocks and context, and the programs of STANDIN_TAKEN, leave of @gpu. */
uint64_t room_free_bytes(CUcontext gpu);
/* Pays for @gpu's context, and records it. Other threads call the driver meanwhile. */
CUresult room_make_context(CUcontext gpu);
