/*
 * What the kernels and their launcher agree on; valid C and C++. A thread moves packets: single
 * elements, or in a vector kernel as many neighbours as fill 16 bytes of the wider dtype.
 */
#pragma once

#include "src/tensor/scalar.h"

#define KERNEL_MAX_RANK 32
#define KERNEL_THREADS 256
#define KERNEL_VECTOR_BYTES 16
/* The packets that each thread of a strided kernel has in flight. */
#define KERNEL_STRIDED_STEPS 4
/*
 * The edge of a transpose's tile, in elements, given the wider dtype's size and a packet's
 * lanes.
 */
#define KERNEL_TILE_EDGE(element_bytes, n_lanes) \
	((n_lanes) == KERNEL_VECTOR_BYTES ? 128U : (element_bytes) <= 4 ? 64U : 32U)

/* Its argument is the address of a list of struct move, each of less than 2 GiB. */
#define KERNEL_MOVE_NAME "tcopy_move"

/* In the order of enum kernel_walk. */
#define KERNEL_WALKS(X, dst, src)   \
	X(strided, dst, src)        \
	X(strided_vector, dst, src) \
	X(tiled, dst, src)          \
	X(tiled_vector, dst, src)

enum kernel_walk {
	KERNEL_STRIDED,
	KERNEL_STRIDED_VECTOR,
	KERNEL_TILED,
	KERNEL_TILED_VECTOR,
	KERNEL_WALK_COUNT,
};

/* Stands for the dtype and flags in a kernel's arguments. In registers it fills a whole packet. */
#define DTYPE_ANY DTYPE_NONE

/*
 * X(walk, destination, source). A copy that keeps its bits runs as the one here of its width, and
 * a conversion that has flags or no kernels of its own as the last.
 */
#define KERNELS(X)                               \
	KERNEL_WALKS(X, UINT8, UINT8)            \
	KERNEL_WALKS(X, UINT16, UINT16)          \
	KERNEL_WALKS(X, UINT32, UINT32)          \
	KERNEL_WALKS(X, UINT64, UINT64)          \
	KERNEL_WALKS(X, COMPLEX128, COMPLEX128)  \
	KERNEL_WALKS(X, FLOAT16, FLOAT32)        \
	KERNEL_WALKS(X, FLOAT16, BFLOAT16)       \
	KERNEL_WALKS(X, BFLOAT16, FLOAT32)       \
	KERNEL_WALKS(X, BFLOAT16, FLOAT16)       \
	KERNEL_WALKS(X, FLOAT32, FLOAT16)        \
	KERNEL_WALKS(X, FLOAT32, BFLOAT16)       \
	KERNEL_WALKS(X, FLOAT32, FLOAT64)        \
	KERNEL_WALKS(X, FLOAT32, INT64)          \
	KERNEL_WALKS(X, FLOAT32, UINT8)          \
	KERNEL_WALKS(X, FLOAT32, FLOAT8_E4M3FN)  \
	KERNEL_WALKS(X, BFLOAT16, FLOAT8_E4M3FN) \
	KERNEL_WALKS(X, FLOAT8_E4M3FN, FLOAT32)  \
	KERNEL_WALKS(X, FLOAT8_E4M3FN, BFLOAT16) \
	KERNEL_WALKS(X, ANY, ANY)

#define KERNEL_SYMBOL(walk, dst, src) tcopy_##walk##_##dst##_from_##src
#define KERNEL_NAME(walk, dst, src) "tcopy_" #walk "_" #dst "_from_" #src

enum {
#define X(walk, dst, src) KERNEL_INDEX_##walk##_##dst##_##src,
	KERNELS(X)
#undef X
	KERNEL_COUNT
};

/* GPUs divide slowly: below 2^31, n / size is (n + (n * multiplier >> 32)) >> shift. */
struct kernel_dimension {
	int64_t dst_stride, src_stride; /* in bytes */
	uint32_t size, multiplier, shift;
};

/* Every kernel's one argument. Counts are below 2^31; offsets are not. */
struct kernel_arguments {
	uint64_t dst, src;
	uint32_t n_packets; /* strided kernels only */
	uint32_t rank;
	struct scalar_type dst_type, src_type; /* for DTYPE_ANY */
	/* Tiled kernels only: the destination's and the source's inner dimension, in elements. */
	struct kernel_dimension dst_inner, src_inner;
	/* These count packets; in a tiled kernel, the first two count tiles along those above. */
	struct kernel_dimension dimensions[KERNEL_MAX_RANK];
};
