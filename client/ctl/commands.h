/* The table of commands. Adding one is a row in commands.c and a function. */
#pragma once

#include <stdio.h>

#include "client/ctl/arguments.h"
#include "client/ctl/output.h"

#define MAX_EXAMPLES 2
#define MAX_OTHER_NAMES 4

/* Gives the exit status. */
typedef int command_function(tcopy_client *client, const struct arguments *arguments);

struct command {
	const char *name;
	const char *other_names[MAX_OTHER_NAMES]; /* in other programs; for hints alone */
	const char *synopsis;
	const char *summary;
	const char *details;                /* for the command's own help; may be NULL */
	const char *examples[MAX_EXAMPLES]; /* the tests run them, in the table's order */
	command_function *function;
	int min_operands, max_operands;
	option_set options, required_options;
	bool runs_program; /* its operands are a command line */
	bool needs_no_client;
};

command_function command_create, command_reinterpret, command_copy, command_delete;
command_function command_load, command_save, command_wait;
command_function command_show, command_ls, command_status, command_devices, command_clients,
	command_top, command_metrics;
command_function command_revoke, command_stop, command_doctor, command_run;

/* NULL if there is none. */
const struct command *command_find(const char *name);

/* The name that a user probably meant by @word, or NULL. */
const char *command_find_nearest(const char *word);

/* Says what is wrong, and how the command is used. Gives EXIT_USAGE. */
int command_misused(const struct command *command, const char *format, ...) PRINTF_LIKE(2);

void commands_print_summary(FILE *stream);

/* For all commands if @command is NULL. */
void command_print_help(const struct command *command);
