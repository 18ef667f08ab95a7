#include "src/tensor/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Adds |@a| times @b to @sum, unless the result would pass @limit. @b is not negative. */
static bool add_product(int64_t *sum, int64_t a, int64_t b, int64_t limit)
{
	int64_t product;

	if (a < -limit || a > limit || __builtin_mul_overflow(llabs(a), b, &product) ||
	    product > limit - *sum)
		return false;

	*sum += product;
	return true;
}

/* Fills in row-major strides, unless the shape has more than @limit elements. */
static bool make_row_major(const int64_t *shape, unsigned rank, int64_t limit, int64_t *strides)
{
	int64_t count = 1;

	for (unsigned i = rank; i-- > 0;) {
		strides[i] = count;
		if (__builtin_mul_overflow(count, MAX(shape[i], 1), &count) || count > limit)
			return false;
	}
	return true;
}

static bool reach_fits(const struct layout *layout, int64_t limit)
{
	int64_t reach = 1;

	for (unsigned i = 0; i < layout->rank; i++)
		if (!add_product(&reach, layout->strides[i], MAX(layout->shape[i] - 1, 0), limit))
			return false;
	return add_product(&reach, layout->offset, 1, limit);
}

int layout_init(struct layout *layout, int64_t dtype, int64_t rank, const int64_t *shape,
                const int64_t *strides, int64_t offset, struct error *error)
{
	int64_t limit;

	if (dtype_from_number(dtype, &layout->dtype, error) < 0)
		return -1;
	if (rank < 0 || rank > LAYOUT_MAX_RANK)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "rank %" PRId64 " is outside the limit of 0 to %d", rank,
		                 LAYOUT_MAX_RANK);
	if (rank > 0 && !shape)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "shape is NULL, but the rank is %" PRId64, rank);

	layout->rank = (unsigned)rank;
	layout->offset = offset;
	layout->flags = 0;
	for (unsigned i = 0; i < layout->rank; i++) {
		if (shape[i] < 0)
			return error_set(error, ERROR_INVALID_ARGUMENT,
			                 "shape %s has a negative size",
			                 text_list(shape, layout->rank).chars);
		layout->shape[i] = shape[i];
	}

	limit = LAYOUT_MAX_BYTES / dtype_size(layout->dtype);
	if (!make_row_major(layout->shape, layout->rank, limit, layout->strides))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the size of %s%s overflows the limit of 2^60 bytes",
		                 dtype_name(layout->dtype), text_list(shape, layout->rank).chars);

	if (strides)
		memcpy(layout->strides, strides, layout->rank * sizeof(*strides));
	if (!reach_fits(layout, limit))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "%s is out of bounds: it overflows the limit of 2^60 bytes",
		                 layout_text(layout).chars);
	return 0;
}

int layout_measure(int64_t dtype, int64_t rank, const int64_t *shape, uint64_t *n_bytes,
                   struct error *error)
{
	bool is_plain = dtype > DTYPE_NONE && dtype < DTYPE_END && rank > 0 &&
	                rank <= LAYOUT_MAX_RANK && shape;
	int64_t product = is_plain ? dtype_size((enum dtype)dtype) : 0;
	struct layout layout;

	for (int64_t i = 0; is_plain && i < rank; i++)
		is_plain = shape[i] > 0 && !__builtin_mul_overflow(product, shape[i], &product);
	if (!is_plain || product > LAYOUT_MAX_BYTES) {
		if (layout_init(&layout, dtype, rank, shape, NULL, 0, error) < 0)
			return -1;
		product = layout_count(&layout) * dtype_size(layout.dtype);
	}
	*n_bytes = (uint64_t)product;
	return 0;
}

int layout_set_flags(struct layout *layout, bool conjugate, bool negate, struct error *error)
{
	enum dtype_kind kind = dtype_kind(layout->dtype);

	if (negate && (kind == DTYPE_KIND_BOOL || kind == DTYPE_KIND_OPAQUE ||
	               (kind == DTYPE_KIND_FLOAT && dtype_size(layout->dtype) == 1)))
		return error_set(error, ERROR_INVALID_ARGUMENT, "%s cannot be negated",
		                 dtype_name(layout->dtype));

	layout->flags = (conjugate && kind == DTYPE_KIND_COMPLEX ? LAYOUT_CONJUGATE : 0) |
	                (negate ? LAYOUT_NEGATE : 0);
	return 0;
}

int layout_check_bounds(const struct layout *layout, uint64_t storage_bytes, struct error *error)
{
	struct span span = layout_span(layout);

	/* An empty view touches nothing, so it may start past the end, as an empty slice does. */
	if (span.begin < 0 || (span.end > span.begin && (uint64_t)span.end > storage_bytes))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "%s is out of bounds: it spans bytes %" PRId64 " to %" PRId64
		                 " of a storage of %" PRIu64 " bytes",
		                 layout_text(layout).chars, span.begin, span.end, storage_bytes);
	return 0;
}

int layout_check_fits(const struct layout *layout, uint64_t storage_bytes, struct error *error)
{
	for (unsigned i = 0; i < layout->rank; i++)
		if (layout->strides[i] < 0)
			return error_set(error, ERROR_INVALID_ARGUMENT, "%s has a negative stride",
			                 layout_text(layout).chars);
	return layout_check_bounds(layout, storage_bytes, error);
}

int layout_rebase(struct layout *view, const struct layout *base, struct error *error)
{
	int64_t first_byte = base->offset * dtype_size(base->dtype);
	int64_t size = dtype_size(view->dtype);

	if (first_byte % size != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "%s starts at byte %" PRId64 ", which is not aligned for %s",
		                 layout_text(base).chars, first_byte, dtype_name(view->dtype));

	view->offset += first_byte / size;
	if (!reach_fits(view, LAYOUT_MAX_BYTES / size))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "%s is out of bounds: it overflows the limit of 2^60 bytes",
		                 layout_text(view).chars);
	return 0;
}

static int64_t clamp_bound(int64_t bound, int64_t size)
{
	return bound < 0 ? MAX(bound + size, 0) : MIN(bound, size);
}

int layout_slice(struct layout *layout, int dimension, int64_t start, int64_t stop, int64_t step,
                 struct error *error)
{
	int i = dimension < 0 ? dimension + (int)layout->rank : dimension;

	if (i < 0 || i >= (int)layout->rank)
		return error_set(error, ERROR_INVALID_ARGUMENT, "%s has no dimension %d",
		                 layout_text(layout).chars, dimension);
	if (step <= 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a slice's step must be positive, not %" PRId64, step);

	start = clamp_bound(start, layout->shape[i]);
	stop = clamp_bound(stop, layout->shape[i]);
	layout->offset += start * layout->strides[i];
	layout->shape[i] = divide_up(MAX(stop - start, 0), step);
	/* A step that is never taken may be of any size. */
	if (layout->shape[i] > 1)
		layout->strides[i] *= step;
	return 0;
}

/* Drops dimensions of size 1, and joins neighbours that walk memory as one would. */
static void merge_dimensions(struct layout *layout)
{
	unsigned rank = 0;

	for (unsigned i = 0; i < layout->rank; i++) {
		int64_t size = layout->shape[i];

		if (size == 1)
			continue;
		if (rank > 0 && layout->strides[rank - 1] == size * layout->strides[i])
			size *= layout->shape[--rank];
		layout->shape[rank] = size;
		layout->strides[rank++] = layout->strides[i];
	}
	layout->rank = rank;
}

/* Splits dimension @i in two, if the outer part can have @size. */
static bool split_dimension(struct layout *layout, unsigned i, int64_t size)
{
	size_t n_bytes = (layout->rank - i) * sizeof(int64_t);

	if (layout->shape[i] % size != 0 || layout->rank == LAYOUT_MAX_RANK)
		return false;

	memmove(&layout->shape[i + 1], &layout->shape[i], n_bytes);
	memmove(&layout->strides[i + 1], &layout->strides[i], n_bytes);
	layout->rank++;
	layout->shape[i] = size;
	layout->shape[i + 1] /= size;
	layout->strides[i] *= layout->shape[i + 1];
	return true;
}

bool layout_match_shapes(struct layout *a, struct layout *b)
{
	if (layout_count(a) == 0) {
		a->rank = b->rank = 1;
		a->shape[0] = b->shape[0] = 0;
		a->strides[0] = b->strides[0] = 1;
		return true;
	}

	merge_dimensions(a);
	merge_dimensions(b);
	for (unsigned i = 0; i < a->rank; i++)
		if (a->shape[i] != b->shape[i] && !split_dimension(a, i, b->shape[i]) &&
		    !split_dimension(b, i, a->shape[i]))
			return false;
	return true;
}

bool layout_equal(const struct layout *a, const struct layout *b)
{
	return a->dtype == b->dtype && a->rank == b->rank && a->offset == b->offset &&
	       a->flags == b->flags && memcmp(a->shape, b->shape, a->rank * sizeof(int64_t)) == 0 &&
	       memcmp(a->strides, b->strides, a->rank * sizeof(int64_t)) == 0;
}

int64_t layout_count(const struct layout *layout)
{
	int64_t count = 1;

	for (unsigned i = 0; i < layout->rank; i++)
		count *= layout->shape[i];
	return count;
}

struct span layout_span(const struct layout *layout)
{
	int64_t size = dtype_size(layout->dtype);
	int64_t lowest = layout->offset;
	int64_t highest = layout->offset;

	for (unsigned i = 0; i < layout->rank; i++) {
		int64_t reach;

		if (layout->shape[i] == 0)
			return (struct span){ layout->offset * size, layout->offset * size };
		reach = (layout->shape[i] - 1) * layout->strides[i];
		lowest += MIN(reach, 0);
		highest += MAX(reach, 0);
	}
	return (struct span){ lowest * size, (highest + 1) * size };
}

bool layout_is_dense(const struct layout *layout)
{
	int64_t count = layout_count(layout);

	for (unsigned i = 0; i < layout->rank; i++)
		if (layout->strides[i] < 0)
			return false;

	/* Some dimension must step over just the elements that the inner ones have covered. */
	for (int64_t n_covered = 1; n_covered < count;) {
		unsigned i = 0;

		while (i < layout->rank &&
		       (layout->shape[i] == 1 || layout->strides[i] != n_covered))
			i++;
		if (i == layout->rank)
			return false;
		n_covered *= layout->shape[i];
	}
	return count > 0;
}

struct text layout_text(const struct layout *layout)
{
	int64_t row_major[LAYOUT_MAX_RANK];
	struct text text = { "" };

	text_append(&text, "%s%s", layout->flags & LAYOUT_NEGATE ? "negated " : "",
	            layout->flags & LAYOUT_CONJUGATE ? "conjugated " : "");
	text_append(&text, "%s%s", dtype_name(layout->dtype),
	            text_list(layout->shape, layout->rank).chars);
	make_row_major(layout->shape, layout->rank, INT64_MAX, row_major);
	if (memcmp(row_major, layout->strides, layout->rank * sizeof(*row_major)) != 0)
		text_append(&text, " with strides %s",
		            text_list(layout->strides, layout->rank).chars);
	if (layout->offset != 0)
		text_append(&text, " at offset %" PRId64, layout->offset);
	return text;
}

struct packed_layout layout_pack(const struct layout *layout, int64_t *dims)
{
	for (unsigned i = 0; i < layout->rank; i++) {
		dims[i] = layout->shape[i];
		dims[layout->rank + i] = layout->strides[i];
	}
	return (struct packed_layout){ layout->dtype, layout->rank, layout->flags, layout->offset };
}

void layout_unpack(const struct packed_layout *packed, const int64_t *dims, struct layout *layout)
{
	layout->dtype = packed->dtype;
	layout->rank = packed->rank;
	layout->flags = packed->flags;
	layout->offset = packed->offset;
	for (unsigned i = 0; i < packed->rank; i++) {
		layout->shape[i] = dims[i];
		layout->strides[i] = dims[packed->rank + i];
	}
}

int64_t layout_row_major_bytes(const struct packed_layout *packed, const int64_t *dims)
{
	int64_t count = 1;

	for (unsigned i = packed->rank; i-- > 0; count *= dims[i])
		if (dims[i] > 1 && dims[packed->rank + i] != count)
			return 0;
	return count * dtype_size(packed->dtype);
}
