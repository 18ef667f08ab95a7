/* The daemon inside this process, with a mock keeper and a state folder. The caller's thread runs
 * its loop. */
#pragma once

#include "daemon/service/server.h"
#include "tests/fuzz/fuzz.h"

/* Enough for the catalogue, and a channel with a writer and three readers. */
#define SERVICE_STORE_SLOTS 12

struct service {
	struct server *server;
	int keeper;
	struct kept_file {
		char name[16];
		int fd;
	} store[SERVICE_STORE_SLOTS];
	size_t n_kept;
	size_t n_descriptors; /* that the process had before */
};

/* Once in a process. */
void service_prepare(void);

void service_init(struct service *service);
/* Stops the daemon, empties the state folder, and requires that no descriptor is left. */
void service_deinit(struct service *service);

/* Takes @fd into the keeper's store. */
void service_keep(struct service *service, const char *name, int fd);

void service_write_file(const char *name, const void *bytes, size_t n_bytes);

int service_start(struct service *service, struct error *error);
void service_stop(struct service *service);
/* Requires that names and channels come back as they were, but for those that cannot survive. */
void service_restart(struct service *service);

/* One turn of the daemon's loop, and the keeper's. Returns whether the daemon has work in hand. */
bool service_turn(struct service *service);
