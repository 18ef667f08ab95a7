/*
 * Where a tensor's elements lie. All overflow checks on shapes are here: a layout that
 * layout_init() accepted has a size, strides and a span that fit LAYOUT_MAX_BYTES, so the rest of
 * the project does plain arithmetic on it.
 */
#pragma once

#include "src/base/error.h"
#include "src/base/text.h"
#include "src/tensor/dtype.h"

#define LAYOUT_MAX_RANK 32
#define LAYOUT_MAX_BYTES (INT64_C(1) << 60)

/* Lazy flags: the values are the stored ones, conjugated or negated. */
#define LAYOUT_CONJUGATE 1U /* set only on complex dtypes */
#define LAYOUT_NEGATE 2U

/* Offset and strides count elements. Only private memory has negative strides. */
struct layout {
	enum dtype dtype;
	unsigned rank;
	int64_t offset;
	int64_t shape[LAYOUT_MAX_RANK];
	int64_t strides[LAYOUT_MAX_RANK];
	unsigned flags;
};

/* The bytes from @begin up to @end, counted from the address that the offset is counted from. */
struct span {
	int64_t begin;
	int64_t end;
};

/* Checks numbers from outside. NULL @strides mean row-major order. */
int layout_init(struct layout *layout, int64_t dtype, int64_t rank, const int64_t *shape,
                const int64_t *strides, int64_t offset, struct error *error);

/* The same check of a row-major one, several times as quick, which gives only its size. */
int layout_measure(int64_t dtype, int64_t rank, const int64_t *shape, uint64_t *n_bytes,
                   struct error *error);

/* Conjugating a real dtype does nothing. Negating is refused where it has no meaning. */
int layout_set_flags(struct layout *layout, bool conjugate, bool negate, struct error *error);

int layout_check_bounds(const struct layout *layout, uint64_t storage_bytes, struct error *error);
/* What a tensor needs: to be in bounds, and no negative stride. */
int layout_check_fits(const struct layout *layout, uint64_t storage_bytes, struct error *error);

/* Makes @view's offset, given in its own elements past @base's first, count from the storage. */
int layout_rebase(struct layout *view, const struct layout *base, struct error *error);

/* Narrows one dimension, as start:stop:step does in Python. */
int layout_slice(struct layout *layout, int dimension, int64_t start, int64_t stop, int64_t step,
                 struct error *error);

/*
 * Gives two layouts of equal element count one shape, keeping the row-major order of each. Returns
 * false if their strides allow none.
 */
bool layout_match_shapes(struct layout *a, struct layout *b);

bool layout_equal(const struct layout *a, const struct layout *b);
int64_t layout_count(const struct layout *layout);
struct span layout_span(const struct layout *layout);
/* Whether it has elements, and is row-major once its dimensions are put in some order. */
bool layout_is_dense(const struct layout *layout);

/* "float32[2,3]", with the strides unless they are row-major, and the offset unless it is 0. */
struct text layout_text(const struct layout *layout);

/* A layout without its unused dimensions, for keeping a million of them. */
struct packed_layout {
	uint8_t dtype;
	uint8_t rank;
	uint8_t flags;
	int64_t offset;
};

/* The shape and strides go in @dims, which has room for twice the rank. */
struct packed_layout layout_pack(const struct layout *layout, int64_t *dims);
void layout_unpack(const struct packed_layout *packed, const int64_t *dims, struct layout *layout);
/* Its size, if its elements are side by side in row-major order. Else 0. */
int64_t layout_row_major_bytes(const struct packed_layout *packed, const int64_t *dims);
