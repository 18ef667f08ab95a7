/* The command line, read and checked against the table of commands before anything is done. */
#pragma once

#include "client/ctl/parse.h"

enum option_id {
	OPTION_SHAPE,
	OPTION_SLICE,
	OPTION_STRIDES,
	OPTION_OFFSET,
	OPTION_DTYPE,
	OPTION_CONJUGATE,
	OPTION_NEGATE,
	OPTION_DEVICE,
	OPTION_MODE,
	OPTION_SHARING,
	OPTION_PINNED,
	OPTION_RESHAPE,
	OPTION_ALL,
	OPTION_IF_VERSION,
	OPTION_ONCE,
	OPTION_KEEP,
	OPTION_VARIANT,
	OPTION_NEWER_THAN,
	OPTION_TIMEOUT,
	OPTION_INTERVAL,
	OPTION_GONE,
	OPTION_PID,
	OPTION_SUPERVISE,
	OPTION_NO_SUPERVISE,
	OPTION_THREADS,
	OPTION_CUDA_SHARING,
	OPTION_MEMORY_LIMIT,
	OPTION_USER_LIMIT,
	OPTION_LOG_LEVEL,
	OPTION_SOCKET,
	OPTION_JSON,
	OPTION_HELP,
	OPTION_VERSION,
	N_OPTIONS
};

/* Sets of options are bit masks. */
typedef uint64_t option_set;
#define OPTION_BIT(id) (UINT64_C(1) << (id))
#define OPTION(name) OPTION_BIT(OPTION_##name)
#define COMMON_OPTIONS (OPTION(SOCKET) | OPTION(JSON) | OPTION(HELP) | OPTION(VERSION))
#define DAEMON_OPTIONS                                                                        \
	(OPTION(THREADS) | OPTION(CUDA_SHARING) | OPTION(MEMORY_LIMIT) | OPTION(USER_LIMIT) | \
	 OPTION(LOG_LEVEL) | OPTION(SUPERVISE) | OPTION(NO_SUPERVISE))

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
	uint64_t if_version;
	const char **keep;
	size_t n_keep;
	const char *variant;
	uint64_t newer_than;
	int64_t pid;
	double timeout_s;
	double start_s; /* when --timeout began to run */
	double interval_s;
	const char *socket;
};

/* @arguments point into @argv, and must be deinitialised whatever the result. */
int arguments_init(struct arguments *arguments, int argc, char **argv);
void arguments_deinit(struct arguments *arguments);

/* What is left of --timeout, or TCOPY_FOREVER. It is 0 only for --timeout 0. */
int64_t arguments_time_left_ms(const struct arguments *arguments);

/* Prints a line of help for each option in @set. */
void arguments_print_options(option_set set);
