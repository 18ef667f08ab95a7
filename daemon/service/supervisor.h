/* The keeper where there is no systemd. */
#pragma once

#include "daemon/persist/inheritance.h"
#include "daemon/service/options.h"

/*
 * Runs this program with the same @arguments, again and again, until SIGTERM or SIGINT. It takes
 * @starter, a socket or -1, and says READY=1 there. Returns 0 or -1, or if the first daemon ends
 * before it is ready, that one's exit status.
 */
int supervisor_run(char **arguments, const struct options *options, struct inheritance *inheritance,
                   int starter, struct error *error);

/* As a shell gives it. */
int exit_status_of(int wait_status);
