/* A client's Stop: the daemon ends as on SIGTERM, and its supervisor with it. */
#pragma once

#include "daemon/memory/ownership.h"

struct stopper {
	bool is_supervised;
	bool is_managed; /* by systemd, which would start another daemon */
	int keeper_socket;
	int pipe; /* the reading end, once a client has asked to stop; else -1 */
};

/* As struct daemon's stop. */
int stopper_stop(struct stopper *stopper, const struct credentials *user, int *pipe_fd,
                 struct error *error);
