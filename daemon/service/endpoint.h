/*
 * The listening socket: an inherited one, or its own, with a lock that keeps a second daemon
 * away.
 */
#pragma once

#include "daemon/persist/inheritance.h"
#include "daemon/service/options.h"
#include "proto/address.h"

struct endpoint {
	struct address address;
	char lock_path[sizeof(struct sockaddr_un) + sizeof(".lock")];
	int lock_fd; /* set only while it is held */
	int fd;
	bool bound;
};

/*
 * Call this before any thread starts: it sets the umask. It needs endpoint_deinit() even if it
 * fails.
 */
int endpoint_init(struct endpoint *endpoint, const struct options *options,
                  struct inheritance *inheritance, struct error *error);
/* Removes the socket and its lock, unless the socket was inherited. */
void endpoint_deinit(struct endpoint *endpoint);
