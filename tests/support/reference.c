#include "tests/support/reference.h"

#include "src/tensor/scalar.h"

size_t reference_dtype_size(enum dtype dtype)
{
#define X(id, number, name, size, kind) [number] = (size),
	static const size_t sizes[] = { DTYPES(X) };
#undef X
	return sizes[dtype];
}

unsigned reference_valid_flags(enum dtype dtype)
{
	enum dtype_kind kind = scalar_kind(dtype);

	if (kind == DTYPE_KIND_COMPLEX)
		return LAYOUT_CONJUGATE | LAYOUT_NEGATE;
	if (kind == DTYPE_KIND_FLOAT)
		return reference_dtype_size(dtype) > 1 ? LAYOUT_NEGATE : 0;
	return kind == DTYPE_KIND_SIGNED || kind == DTYPE_KIND_UNSIGNED ? LAYOUT_NEGATE : 0;
}

static unsigned draw_flags(enum dtype dtype, struct random *random)
{
	return (unsigned)random_next(random) & reference_valid_flags(dtype);
}

/* Copies that keep their bits, and those among the common floats, have paths of their own. */
static void draw_dtypes(struct sample *sample, struct random *random)
{
	static const enum dtype floats[] = { DTYPE_FLOAT32, DTYPE_FLOAT16, DTYPE_BFLOAT16 };
	int64_t choice = random_between(random, 0, 4);

	if (choice == 0) {
		sample->dst.dtype = floats[random_between(random, 0, 2)];
		sample->src.dtype = floats[random_between(random, 0, 2)];
	} else if (choice <= 2) {
		sample->dst.dtype = (enum dtype)random_between(random, 1, REFERENCE_LAST_NUMBER);
		sample->src.dtype = (enum dtype)random_between(random, 1, REFERENCE_LAST_NUMBER);
	} else {
		sample->dst.dtype = (enum dtype)random_between(random, 1, DTYPE_END - 1);
		sample->src.dtype = sample->dst.dtype;
	}
	if (random_between(random, 0, 2) == 0) {
		sample->dst.flags = draw_flags(sample->dst.dtype, random);
		sample->src.flags = draw_flags(sample->src.dtype, random);
	}
}

static void shuffle(unsigned *values, unsigned n_values, struct random *random)
{
	for (unsigned i = 1; i < n_values; i++) {
		int64_t other = random_between(random, 0, i);
		unsigned value = values[i];

		values[i] = values[other];
		values[other] = value;
	}
}

/* Gives a shape its strides and offset, and returns the size of a buffer with room around it. */
static size_t draw_strides(struct layout *layout, struct random *random, bool negative_strides)
{
	bool gaps = random_between(random, 0, 2) == 0;
	int64_t step = gaps && random_between(random, 0, 2) == 0 ? random_between(random, 2, 3) : 1;
	int64_t margin = random_between(random, 0, 1) * random_between(random, 1, 70);
	unsigned order[LAYOUT_MAX_RANK];

	for (unsigned i = 0; i < layout->rank; i++)
		order[i] = layout->rank - 1 - i;
	if (random_between(random, 0, 1))
		shuffle(order, layout->rank, random);

	layout->offset = margin;
	for (unsigned i = 0; i < layout->rank; i++) {
		int64_t size = MAX(layout->shape[order[i]], 1);
		bool reversed = negative_strides && random_between(random, 0, 7) == 0;

		layout->strides[order[i]] = reversed ? -step : step;
		layout->offset += reversed ? (size - 1) * step : 0;
		step = step * size + (gaps ? random_between(random, 0, 3) : 0);
	}
	return (size_t)(margin + step + 3) * reference_dtype_size(layout->dtype);
}

static void draw_shapes(struct sample *sample, struct random *random, int64_t max_elements)
{
	struct layout *dst = &sample->dst;
	struct layout *src = &sample->src;
	bool broadcasts = random_between(random, 0, 4) == 0;
	unsigned order[LAYOUT_MAX_RANK];

	dst->rank = (unsigned)random_between(random, 0, 5);
	for (unsigned i = 0; i < dst->rank; i++)
		order[i] = i;
	shuffle(order, dst->rank, random);
	for (unsigned i = 0; i < dst->rank; i++) {
		int64_t most = i + 1 == dst->rank ? max_elements
		                                  : 4 << random_between(random, 0, 6);
		int64_t size = random_between(random, 1, MAX(MIN(most, max_elements), 1));

		dst->shape[order[i]] = random_between(random, 0, 99) == 0 ? 0 : size;
		max_elements /= size;
	}

	src->rank = broadcasts ? (unsigned)random_between(random, 0, dst->rank) : dst->rank;
	for (unsigned i = 0; i < src->rank; i++)
		src->shape[i] = broadcasts && random_between(random, 0, 2) == 0
		                        ? 1
		                        : dst->shape[dst->rank - src->rank + i];
}

void sample_draw(struct sample *sample, struct random *random, int64_t max_elements,
                 bool negative_strides)
{
	*sample = (struct sample){ 0 };
	draw_dtypes(sample, random);
	draw_shapes(sample, random, max_elements);
	sample->dst_bytes = draw_strides(&sample->dst, random, negative_strides);
	sample->src_bytes = draw_strides(&sample->src, random, negative_strides);
}

static struct scalar_type type_of(const struct layout *layout)
{
	return scalar_type_of(layout->dtype, layout->flags & LAYOUT_CONJUGATE,
	                      layout->flags & LAYOUT_NEGATE);
}

static void copy_element(char *dst, struct scalar_type to, const char *src, struct scalar_type from)
{
	uint64_t words[2] = { 0, 0 };

	memcpy(words, src, from.part_bits / 8 << from.is_complex);
	scalar_pack(to, scalar_convert(to, from, scalar_unpack(from, words[0], words[1])),
	            &words[0], &words[1]);
	memcpy(dst, words, to.part_bits / 8 << to.is_complex);
}

/* Where the element that is @n-th in @shape's row-major order lies in @layout, in bytes. */
static int64_t locate(const struct layout *layout, const struct layout *shape, int64_t n)
{
	int64_t position = layout->offset;

	for (unsigned i = 1; i <= layout->rank; i++) {
		int64_t size = shape->shape[shape->rank - i];

		if (layout->shape[layout->rank - i] != 1)
			position += n % size * layout->strides[layout->rank - i];
		n /= size;
	}
	return position * (int64_t)reference_dtype_size(layout->dtype);
}

void reference_copy(void *dst_buffer, const struct layout *dst, const void *src_buffer,
                    const struct layout *src)
{
	struct scalar_type to = type_of(dst);
	struct scalar_type from = type_of(src);
	int64_t count = 1;

	for (unsigned i = 0; i < dst->rank; i++)
		count *= dst->shape[i];
	for (int64_t n = 0; n < count; n++)
		copy_element((char *)dst_buffer + locate(dst, dst, n), to,
		             (const char *)src_buffer + locate(src, dst, n), from);
}
