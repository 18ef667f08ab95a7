/* The options that commands can have. */
#pragma once

#include <stdint.h>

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
	OPTION_EVICT,
	OPTION_PERSISTENT,
	OPTION_TO,
	OPTION_LONG,
	OPTION_RESHAPE,
	OPTION_ALL,
	OPTION_IF_VERSION,
	OPTION_ONCE,
	OPTION_KEEP,
	OPTION_VARIANT,
	OPTION_REMOVE,
	OPTION_NEWER_THAN,
	OPTION_TIMEOUT,
	OPTION_INTERVAL,
	OPTION_GONE,
	OPTION_PID,
	OPTION_SUPERVISE,
	OPTION_NO_SUPERVISE,
	OPTION_STATE_DIR,
	OPTION_THREADS,
	OPTION_GPU_SHARING,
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
#define DAEMON_OPTIONS                                                                       \
	(OPTION(THREADS) | OPTION(GPU_SHARING) | OPTION(MEMORY_LIMIT) | OPTION(USER_LIMIT) | \
	 OPTION(LOG_LEVEL) | OPTION(SUPERVISE) | OPTION(NO_SUPERVISE) | OPTION(STATE_DIR))

struct option_row {
	const char *flag;
	const char *value; /* NULL if it takes none */
	const char *help;
};

extern const struct option_row option_rows[N_OPTIONS];

/* Prints a line of help for each option in @set. */
void options_print(option_set set);
