/* Gives a forked child its own copy of each of the process's clients. */
#pragma once

#include "src/base/error.h"

/* Call it before making a client. Only the first call does anything. */
int fork_install_handlers(struct error *error);
