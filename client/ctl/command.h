/* A command, and the arguments that it runs with. */
#pragma once

#include "client/ctl/options.h"
#include "client/ctl/output.h"
#include "client/ctl/parse.h"

#define MAX_EXAMPLES 2
#define MAX_OTHER_NAMES 4

/* An option that was not given leaves its field zero, which the library takes for the default. */
struct arguments {
	const struct command *command; /* may be NULL with --help or --version */
	const char **operands;         /* ends in NULL */
	int n_operands;
	const char **daemon_words; /* the DAEMON_OPTIONS, for tcopyd's command line */
	int n_daemon_words;

	option_set given;
	struct dims shape;
	struct slices slices;
	struct dims strides;
	int64_t offset;
	tcopy_dtype dtype;
	const char *device;
	unsigned mode;
	tcopy_sharing sharing;
	tcopy_eviction evict;
	const char *tier;
	uint64_t if_version;
	const char **keep;
	size_t n_keep;
	const char *variant;
	const char **remove;
	size_t n_remove;
	uint64_t newer_than;
	int64_t pid;
	double timeout_s;
	double start_s; /* when --timeout began to run */
	double interval_s;
	const char *socket;
};

/* Gives the exit status. */
typedef int command_function(tcopy_client *client, const struct arguments *arguments);
/* Runs before tcopyctl connects. Gives 0, or the exit status. */
typedef int command_check(const struct arguments *arguments);

struct command {
	const char *name;
	const char *other_names[MAX_OTHER_NAMES]; /* in other programs; for hints alone */
	const char *synopsis;
	const char *summary;
	const char *details;                /* for the command's own help; may be NULL */
	const char *examples[MAX_EXAMPLES]; /* the tests run them, in the table's order */
	command_function *function;
	command_check *check; /* may be NULL */
	int min_operands, max_operands;
	option_set options, required_options;
	bool runs_program; /* its operands are a command line */
	bool needs_no_client;
};

command_function command_create, command_reinterpret, command_copy, command_delete;
command_function command_load, command_update, command_save, command_wait;
command_function command_evict, command_prefetch;
command_function command_show, command_ls, command_status, command_devices, command_clients,
	command_channels, command_top, command_metrics;
command_function command_revoke, command_stop, command_doctor, command_run;

/* Says what is wrong, and how the command is used. Gives EXIT_USAGE. */
int command_misused(const struct command *command, const char *format, ...) PRINTF_LIKE(2);

/* What is left of --timeout, or TCOPY_FOREVER. It is 0 only for --timeout 0, and 1 once it is up.
 */
int64_t arguments_time_left_ms(const struct arguments *arguments);
