/*
 * A copy job is pairs that run in order, on whichever device's worker each step needs. It holds its
 * tensors until it is done. It keeps no plans, which are large: each is made again in its turn.
 */
#pragma once

#include "daemon/copy/buffers.h"
#include "daemon/copy/moves.h"
#include "src/plan/schedule.h"

struct pair_side {
	struct tensor *tensor;
	struct layout *view; /* in place of the tensor's own layout */
};

struct pair {
	struct pair_side dst, src;
	bool is_empty;   /* it has nothing to copy */
	bool only_reads; /* it is a need, and has the same tensor on both sides */
	bool absorbed;   /* an earlier pair copies its bytes too */
};

struct copy_job {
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

	void (*done)(struct copy_job *copy, struct error *failure);
	size_t n_pairs_begun;
	struct schedule schedule;
	struct plan step;
	bool has_step;
	bool refused; /* before its first step; the job's error says why */
	struct job job;
};

/* It needs copy_job_deinit() even if this fails. */
int copy_job_init(struct copy_job *copy, size_t max_pairs, bool reshape, struct error *error);
void copy_job_deinit(struct copy_job *copy);

/* Checks a copy and adds it. The views may be NULL. */
int copy_job_add(struct copy_job *copy, struct tensor *dst, const struct layout *dst_view,
                 struct tensor *src, const struct layout *src_view, bool writable,
                 struct error *error);

/* For a job that only reserves: the tensor's memory must be open in the daemon. */
void copy_job_add_need(struct copy_job *copy, struct tensor *tensor);

/* A small one takes less time to run here and now than to hand to a worker. */
bool copy_job_is_small(const struct copy_job *copy);
void copy_job_run_small(struct copy_job *copy);

/* A segment that it needs and that is dormant, or NULL. There must be none when it starts. */
struct segment *copy_job_find_dormant(const struct copy_job *copy);

/* Calls @done later, from the event loop, with NULL for a success. */
void copy_job_start(struct copy_job *copy,
                    void (*done)(struct copy_job *copy, struct error *failure));
/* The same, but it fails with @cause, and copies nothing. */
void copy_job_refuse(struct copy_job *copy, const struct error *cause,
                     void (*done)(struct copy_job *copy, struct error *failure));
