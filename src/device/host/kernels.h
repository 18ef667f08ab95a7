/*
 * The innermost loops of host copies, once for each instruction set. Every set gives the same bits.
 * No address need be aligned, and no kernel reads outside the span of its source or writes between
 * the elements of its destination, except where it says so.
 */
#pragma once

#include "src/base/util.h"
#include "src/tensor/layout.h"

#define CACHE_LINE_BYTES 64

/* The shuffling kernels work in whole blocks: at most this many bytes along a row... */
#define BLOCK_BYTES 128
/* ...of as many rows as there are elements in this many bytes. */
#define LANE_BYTES 16

/* How far ahead of its loads and stores a kernel asks for memory. */
#define AHEAD_BYTES 8192

/* The most destination rows in one call of stream_transpose, which keeps a line for each. */
#define STREAM_MAX_ROWS 512

/* The most channels that are interleaved or deinterleaved by a kernel of their own. */
#define MAX_CHANNELS 4

/* Unoptimised, every inlined copy would keep its own stack space. */
#ifdef __OPTIMIZE__
#define ALWAYS_INLINE inline __attribute__((always_inline))
#else
#define ALWAYS_INLINE inline
#endif

/* Rows of elements. The distances are in bytes, and in a source they may be zero or negative. */
struct grid {
	char *start;
	int64_t step;  /* to the next element of a row */
	int64_t pitch; /* to the next row */
};

/* The words in the widest vector. */
#define CONVERSION_MIN_ELEMENTS 16

/*
 * Converts a dense row of at least CONVERSION_MIN_ELEMENTS. The two sides share no byte. One that
 * @streams writes past the cache, and needs a multiple of that count, in whole cache lines.
 */
typedef void host_conversion(char *dst, const char *src, int64_t n_elements, bool streams);

typedef void host_row_copy(char *dst, int64_t dst_pitch, const char *src, int64_t src_pitch,
                           int64_t row_bytes, int64_t n_rows);

/* The counts are the destination's. Rows are dense, and elements are @size bytes. */
typedef void host_shuffle(char *dst, int64_t dst_pitch, const char *src, int64_t src_pitch,
                          int64_t size, int64_t n_columns, int64_t n_rows);

struct host_kernels {
	const char *name;

	host_row_copy *copy_rows;
	/* For rows that are not in the cache: it asks for both sides ahead of time. */
	host_row_copy *fetch_rows;
	/* Writes whole cache lines past the cache. Others see them after processor_fence(). */
	host_row_copy *stream_rows;
	/* Gathers, scatters and broadcasts. */
	void (*copy_elements)(const struct grid *dst, const struct grid *src, int64_t size,
	                      int64_t n_columns, int64_t n_rows);

	/*
	 * Transposes from memory to memory, past the cache, in bands that give each destination row
	 * @band_bytes: a line or a block. Destination rows are whole bands, and source rows whole
	 * lines' worth.
	 */
	void (*stream_transpose)(const struct grid *dst, const struct grid *src, int64_t band_bytes,
	                         int64_t n_columns, int64_t n_rows);
	/* Transposes, between scratch buffers only: they read and write whole blocks. */
	host_shuffle *transpose;
	host_shuffle *interleave;   /* 2 to MAX_CHANNELS columns, and no gaps in the destination */
	host_shuffle *deinterleave; /* 2 to MAX_CHANNELS rows, and no gaps in the source */

	/* By destination and source, for some pairs. They need processor_reset_float_mode(). */
	host_conversion *conversions[DTYPE_END][DTYPE_END];
	/* By dtype and the flags to apply. */
	host_conversion *flags[DTYPE_END][(LAYOUT_CONJUGATE | LAYOUT_NEGATE) + 1];
};

enum host_level {
	HOST_PORTABLE,
#ifdef __x86_64__
	HOST_AVX2,
	HOST_AVX512,
#elif defined(__aarch64__)
	HOST_NEON,
#endif
	HOST_LEVEL_END
};

extern const struct host_kernels host_kernels_portable, host_kernels_avx2, host_kernels_avx512,
	host_kernels_neon;

/* NULL if this processor cannot run the set. */
const struct host_kernels *host_kernels_at(enum host_level level);

/* The best set that this processor can run, up to the one named @cap, if there is such a one. */
const struct host_kernels *host_kernels_choose(const char *cap);

/* The choice for this process, capped by TCOPY_HOST_KERNELS as it was at the first call. */
const struct host_kernels *host_kernels_default(void);

/* 0 at the start of a cache line. */
static inline int64_t bytes_to_next_line(const char *address)
{
	return (int64_t)(-(uintptr_t)address % CACHE_LINE_BYTES);
}

/* Whether every row starts on a cache line. */
static inline bool grid_is_aligned(const struct grid *grid)
{
	return bytes_to_next_line(grid->start) == 0 && grid->pitch % CACHE_LINE_BYTES == 0;
}

/* The same elements, with the columns as rows. */
static inline struct grid grid_turned(struct grid grid)
{
	return (struct grid){ grid.start, grid.pitch, grid.step };
}

static inline struct grid grid_from(struct grid grid, int64_t column, int64_t row)
{
	grid.start += column * grid.step + row * grid.pitch;
	return grid;
}
