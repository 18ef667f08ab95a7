/*
 * Copies that run in order, on whichever device's worker each step needs. A batch holds its tensors
 * until it is done. It keeps no plans, which are large: each is made again when its turn comes.
 */
#pragma once

#include "daemon/work/buffers.h"
#include "daemon/work/moves.h"
#include "src/copy/schedule.h"

struct pair_side {
	struct tensor *tensor;
	struct layout *view; /* in place of the tensor's own layout */
};

struct pair {
	struct pair_side dst, src;
	bool is_empty; /* it has nothing to copy */
	bool absorbed; /* an earlier pair copies its bytes too */
};

struct batch {
	struct pair *pairs;
	size_t n_pairs;
	bool reshape;
	bool only_reserves;     /* it gets all that it needs, and then copies nothing */
	struct buffer *buffers; /* one for each device on which a pair needs one */
	int64_t n_bytes;        /* INT64_MAX if it is more than plain host copies */

	bool crosses_gpus;            /* and has yet to reserve the staging for that */
	const struct device *starved; /* if it fails for lack of memory, this is where */
	size_t failed_pair;           /* and for which pair; else SIZE_MAX */

	struct moves moves; /* of the first pairs; they are used only if that is all of them */

	/* The dense run that the latest pairs make up, if they do. */
	struct pair *run;
	struct plan run_plan; /* its addresses, and its bytes as the count */

	void (*done)(struct batch *batch, struct error *failure);
	size_t n_pairs_begun;
	struct schedule schedule;
	struct plan step;
	bool has_step;
	bool refused; /* before its first step; the job's error says why */
	struct job job;
};

/* It needs batch_deinit() even if this fails. */
int batch_init(struct batch *batch, size_t max_pairs, bool reshape, struct error *error);
void batch_deinit(struct batch *batch);

/* Checks a copy and adds it. The views may be NULL. */
int batch_add(struct batch *batch, struct tensor *dst, const struct layout *dst_view,
              struct tensor *src, const struct layout *src_view, bool writable,
              struct error *error);

/* For a batch that only reserves: the tensor's memory must be open in the daemon. */
void batch_add_need(struct batch *batch, struct tensor *tensor);

/* A small batch takes less time to run here and now than to hand to a worker. */
bool batch_is_small(const struct batch *batch);
void batch_run_small(struct batch *batch);

/* A segment that it needs and that is dormant, or NULL. There must be none when it starts. */
struct segment *batch_find_dormant(const struct batch *batch);

/* Calls @done later, from the event loop, with NULL for a success. */
void batch_start(struct batch *batch, void (*done)(struct batch *batch, struct error *failure));
/* The same, but it fails with @cause, and copies nothing. */
void batch_refuse(struct batch *batch, const struct error *cause,
                  void (*done)(struct batch *batch, struct error *failure));
