/*
 * The daemon's log, on standard error. It never waits for a reader: a line that does not fit is
 * dropped and counted, and the count goes out with the next line that does. The library never logs.
 */
#pragma once

#include "src/base/error.h"

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG,
};

/* Call before any thread starts. */
int log_set_level(const char *name, struct error *error);

/* Call before any thread starts. It may take a descriptor, which log_deinit() closes. */
void log_init(void);
void log_deinit(void);

/* By this process, since it started. */
uint64_t log_count_dropped(void);

void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2);

#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
