/* The command line, read and checked against the table of commands before anything is done. */
#pragma once

#include "client/ctl/command.h"

/* @arguments point into @argv, and must be deinitialised whatever the result. */
int arguments_init(struct arguments *arguments, int argc, char **argv);
void arguments_deinit(struct arguments *arguments);
