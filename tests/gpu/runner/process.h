/* Runs commands that may hang, crash, or leave processes behind. Several may run at once. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* How long to sleep between looks at a process. */
#define PROCESS_POLL_US 5000

/* From now on SIGINT and SIGTERM are only noted. */
void process_set_up(void);
bool process_was_interrupted(void);

/*
 * Starts a line of shell in a scratch folder, with its output going to @output. Returns its guard:
 * a child that ends once the command has ended and all that the command started has been killed.
 */
pid_t process_start(const char *command, int output);
/* Has the guard kill the command, and does not wait. */
void process_stop(pid_t guard);
/* If the guard has ended, reaps it and gives the command's exit status, or 128 plus a signal. */
bool process_has_ended(pid_t guard, int *status);
/* Returns that status. */
int process_wait(pid_t guard);
