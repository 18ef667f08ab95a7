/* Runs commands that may hang, crash, or leave processes behind. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PROCESS_TIMED_OUT (-1)
#define PROCESS_INTERRUPTED (-2)

/* Adopts orphans, and turns SIGINT and SIGTERM into PROCESS_INTERRUPTED. */
void process_set_up(void);
bool process_was_interrupted(void);

/*
 * Runs a line of shell in a scratch folder, with its output going to @output, and then kills all
 * that it started. Returns its exit status, 128 plus a signal, or one of the above.
 */
int process_run(const char *command, int output, int64_t timeout_ms);
