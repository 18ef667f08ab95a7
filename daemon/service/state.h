/* The daemon's use of its state folder, from its start to its end. */
#pragma once

#include "daemon/disk/claim.h"
#include "daemon/requests/call.h"
#include "daemon/service/options.h"

/* A zeroed one is that of a daemon that has no such folder. */
struct state {
	struct claim claim;
	struct folder folder;
	bool is_last; /* no keeper has its names, so only the persistent ones will outlive it */
};

/* Gives the daemon's store its folder, if any. It needs state_deinit() even if this fails. */
int state_init(struct state *state, struct daemon *daemon, const struct options *options,
               bool is_supervised, struct error *error);
/*
 * Once no client is left: ends the moves, and if the daemon @has_served, writes back what has
 * changed. For as long as the disk makes progress, the keeper is asked to wait.
 */
void state_finish(struct state *state, struct daemon *daemon, bool has_served);
/* After the names have gone. */
void state_deinit(struct state *state);
