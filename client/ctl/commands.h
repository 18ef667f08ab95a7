/* The table of commands. Adding one is a row in commands.c and a function. */
#pragma once

#include <stdio.h>

#include "client/ctl/command.h"

/* NULL if there is none. */
const struct command *command_find(const char *name);

/* The name that a user probably meant by @word, or NULL. */
const char *command_find_nearest(const char *word);

void commands_print_summary(FILE *stream);

/* For all commands if @command is NULL. */
void command_print_help(const struct command *command);
