/*
 * PATH.version, beside the socket: the highest version that any daemon there has given out, so that
 * the next one goes on from it. It is not synced: no client outlives the machine.
 */
#pragma once

#include "proto/address.h"

struct version_file {
	char path[sizeof(struct sockaddr_un) + sizeof(".version")];
	int fd; /* -1 if nothing can be recorded */
	uint64_t highest;
};

/*
 * Call it while the socket is held. Where the record is damaged or cannot be kept, it logs why, and
 * takes the time in microseconds as the highest version, which no earlier daemon can have reached.
 */
void version_file_init(struct version_file *file, const struct address *address);
/* The time in microseconds. */
uint64_t version_from_clock(void);
/* Before a client learns of @version. */
int version_file_raise(struct version_file *file, uint64_t version, struct error *error);
/* Removes a file that has nothing to tell. Call it while the socket is still held. */
void version_file_deinit(struct version_file *file);
