/* Launches of tcopy's kernels, and what they should give. */
#pragma once

#include "src/device/cuda/kernels.h"
#include "tests/gpu/probes/buffer.h"

/* Makes a large copy one kernel of some milliseconds, which is more than a GPU's time slice. */
#define COPY_LONG_REPEATS 32

/* A row-major matrix of at most LAUNCH_MAX_BYTES, from one that may be column-major. */
struct copy {
	CUdeviceptr dst, src;
	enum dtype dst_dtype, src_dtype;
	int64_t n_rows, n_columns;
	bool transposed;
	int64_t src_offset; /* in elements; 1 rules out the vector kernels */
	uint32_t n_repeats; /* within each launch, if neither 0 nor transposed */
	CUstream stream;
};

/* Loads the fatbin into the current context, and looks up every kernel. */
void copy_load_kernels(void);
/* How many different kernels this process has launched. */
unsigned copy_count_kernels_used(void);

struct copy copy_of_bytes(CUdeviceptr dst, CUdeviceptr src, size_t n_bytes);
void copy_queue(const struct copy *copy);
/* Repeats @copy until @peer is ready. Returns false if it gave up first, after two seconds. */
bool copy_until_ready(const struct copy *copy, const struct peer *peer);

/* Fails unless these rows of the result are what the host makes of @source. */
void copy_expect_rows(const struct copy *copy, const void *source, int64_t first, int64_t n_rows);
