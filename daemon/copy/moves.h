/*
 * Copies within one device that are plain runs of bytes, and of which none touches a storage that
 * another writes. They need no plans and no order, so many small ones can be shared among threads,
 * or made by one launch.
 */
#pragma once

#include "daemon/store/tensor.h"

struct moves {
	struct move *list;
	size_t count, n_done;
	int64_t n_bytes;
	uint32_t mark; /* on the storages that they touch */
	struct device *device;
};

/* It needs moves_deinit() even if this fails. */
int moves_init(struct moves *moves, size_t max_count, struct error *error);
void moves_deinit(struct moves *moves);

/* Returns false if the copy is not of that kind. Add them all before other moves are begun. */
bool moves_add(struct moves *moves, const struct tensor *dst, const struct tensor *src);

/* A job's step: makes the next ones, up to @turn_bytes, and waits. Returns whether any are left. */
int moves_step(struct moves *moves, struct stream *stream, int64_t turn_bytes, struct error *error);
