/* Starting a daemon that outlives the caller. Nothing here waits: the caller tries to connect. */
#pragma once

#include <sys/types.h>
#include <tcopy.h>

#include "proto/address.h"

struct start {
	struct address address;
	int log_fd; /* PATH.log, whose lock gives one starter at a time its turn */
	bool has_turn;
	off_t log_offset; /* where the new daemon's lines begin */
	pid_t launcher;   /* tcopyd --detach; 0 until it is run */
	unsigned n_relaunches;
	int wait_status; /* the launcher's */
	bool has_ended;  /* the launcher has */
};

#define START_INIT ((struct start){ .log_fd = -1 })

/*
 * Takes the next step, each time that no daemon was found. It leaves @error as it is, unless no
 * daemon can be started.
 */
int start_advance(struct start *start, const tcopy_connect_options *options, struct error *error);
/* A daemon that is still starting goes on. */
void start_deinit(struct start *start);
