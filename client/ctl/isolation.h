/* Runs a check in a process of its own, so that a hang or a crash ends nothing but the check. */
#pragma once

#include "client/ctl/output.h"

/* Gives the library's report, or NULL and what became of the check: "it hangs for over 5 s". */
json_t *isolation_run_check(const char *socket, const char *name, double timeout_s,
                            struct phrase *fate);
