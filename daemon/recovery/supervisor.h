/* tcopyd --supervise: the keeper where there is no systemd. */
#pragma once

#include "daemon/options.h"
#include "daemon/recovery/inheritance.h"

/* Runs this program with the same @arguments, again and again, until SIGTERM or SIGINT. */
int supervisor_run(char **arguments, const struct options *options, struct inheritance *inheritance,
                   struct error *error);
