/* tcopyd in its hidden mode, `tcopyd --trial-helper GPU-<uuid>`: one side of a trial. */
#pragma once

#define HELPER_FLAG "--trial-helper"

/* Takes steps from the socket that is its standard input, until the daemon kills it. */
_Noreturn void helper_main(const char *gpu);
