/* tcopyctl as a running process, with a terminal as its standard error. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct job {
	pid_t pid;
	int master, slave;
	char screen[1 << 16]; /* all that it wrote there, once it has ended */
};

/*
 * Runs "tcopyctl @arguments" in the foreground of a terminal whose output is stopped, as by Ctrl-S.
 * So a command that shows progress cannot get past its first line of it, and so cannot finish,
 * until job_finish(). @prelude is shell that runs first.
 */
struct job *job_start(int n_columns, const char *prelude, const char *arguments);

/* Whether it has a handler for the signal by now. */
bool job_catches(const struct job *job, int number);

/* Lets the output flow, reads it to the end, and gives the wait status. */
int job_finish(struct job *job);
