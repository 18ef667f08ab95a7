/*
 * Host copies that are plain runs of bytes, and of which none touches a storage that another
 * writes. They need no plans and no order, so many small ones can be shared among threads.
 */
#pragma once

#include "daemon/registry/tensor.h"
#include "src/device/host/host.h"

struct moves {
	struct host_move *list;
	size_t count, n_done;
	int64_t n_bytes;
	uint64_t walk; /* marks the storages that they touch */
	struct device *host;
};

/* It needs moves_deinit() even if this fails. */
int moves_init(struct moves *moves, size_t max_count, struct error *error);
void moves_deinit(struct moves *moves);

/* Returns false if the copy is not of that kind. Add them all before any other walk begins. */
bool moves_add(struct moves *moves, const struct tensor *dst, const struct tensor *src);

/* Runs the next ones, until they make up @turn_bytes. Returns whether any are left. */
bool moves_run(struct moves *moves, int64_t turn_bytes);
