/* Every conversion and every flag on the GPU, against the scalar definition. */
#include <stdlib.h>

#include "tests/device/fixture.h"
#include "tests/support/edges.h"

#define MAX_BYTES (4 * MIB)
/* One more than the most lanes of a converting packet. */
#define SPACING 9

/* Neither side fills its last tile. */
#define N_ROWS 17
#define N_COLUMNS 35

static struct memory dst_memory, src_memory;
static struct edges edges;

static void start(enum dtype from)
{
	fixture_start();
	dst_memory = fixture_allocate(MAX_BYTES, SHARING_AUTO);
	src_memory = fixture_allocate(MAX_BYTES, SHARING_AUTO);
	edges = edges_new(from);
	fixture_write(src_memory.address, edges.bytes, (size_t)(edges.count * dtype_size(from)));
}

static void finish(void)
{
	free(edges.bytes);
	ops->release(&dst_memory);
	ops->release(&src_memory);
}

/* @dst is dense. */
static void check(const struct layout *dst, const struct layout *src)
{
	size_t n_bytes = (size_t)(layout_count(dst) * dtype_size(dst->dtype));
	char *expected = malloc(n_bytes);
	char *actual = malloc(n_bytes);

	reference_copy(expected, dst, edges.bytes, src);
	ck_assert_done(fixture_copy((struct operand){ gpu, dst_memory.address, dst },
	                            (struct operand){ gpu, src_memory.address, src }),
	               error);
	fixture_read(actual, dst_memory.address, n_bytes);
	ck_assert_msg(memcmp(actual, expected, n_bytes) == 0, "%s, flags %u, from %s, flags %u",
	              layout_text(dst).chars, dst->flags, layout_text(src).chars, src->flags);
	free(expected);
	free(actual);
}

TEST_LOOP(every_pair_gives_the_bits_of_the_scalar_definition, REFERENCE_LAST_NUMBER)
{
	enum dtype from = (enum dtype)(_i + 1);

	start(from);
	for (enum dtype to = 1; to <= REFERENCE_LAST_NUMBER; to++)
		check(&(struct layout){ to, 1, 0, { edges.count }, { 1 }, 0 },
		      &(struct layout){ from, 1, 0, { edges.count }, { 1 }, 0 });
	finish();
}

/* Puts zeros between the values, so that each is alone in its packet, and in each lane in turn. */
static void space_edges(enum dtype dtype)
{
	int64_t size = dtype_size(dtype);
	struct edges spaced = { calloc(MAX_BYTES, 1), 0 };

	for (; spaced.count < SPACING * MAX(edges.count, 8 * 256); spaced.count += SPACING) {
		int64_t i = spaced.count / SPACING;

		memcpy(spaced.bytes + spaced.count * size,
		       edges.bytes + (i + i / edges.count) % edges.count * size, (size_t)size);
	}
	free(edges.bytes);
	edges = spaced;
	fixture_write(src_memory.address, edges.bytes, (size_t)(edges.count * size));
}

static const enum dtype floats[] = { DTYPE_FLOAT32, DTYPE_FLOAT16, DTYPE_BFLOAT16,
	                             DTYPE_FLOAT8_E4M3FN };

/* A NaN sends its whole packet through software, which would hide its neighbours' instructions. */
TEST_LOOP(a_float_that_is_alone_in_its_packet_gives_the_same_bits, ARRAY_SIZE(floats))
{
	enum dtype from = floats[_i];
	int64_t n_rows;

	start(from);
	space_edges(from);
	n_rows = edges.count / 256 * 8;
	for (const enum dtype *to = floats; to < floats + ARRAY_SIZE(floats); to++) {
		check(&(struct layout){ *to, 1, 0, { edges.count }, { 1 }, 0 },
		      &(struct layout){ from, 1, 0, { edges.count }, { 1 }, 0 });
		check(&(struct layout){ *to, 1, 0, { edges.count / SPACING }, { 1 }, 0 },
		      &(struct layout){ from, 1, 0, { edges.count / SPACING }, { SPACING }, 0 });
		check(&(struct layout){ *to, 2, 0, { n_rows, 32 }, { 32, 1 }, 0 },
		      &(struct layout){ from, 2, 0, { n_rows, 32 }, { 1, n_rows }, 0 });
	}
	finish();
}

TEST_LOOP(every_pair_is_transposed_with_every_flag, REFERENCE_LAST_NUMBER)
{
	enum dtype from = (enum dtype)(_i + 1);
	struct layout dst = { from, 2, 0, { N_ROWS, N_COLUMNS }, { N_COLUMNS, 1 }, 0 };
	struct layout src = dst;
	int64_t step;

	start(from);
	step = edges.count / (N_ROWS + 2 * N_COLUMNS);
	src.strides[0] = step;
	src.strides[1] = 2 * step;
	for (dst.dtype = 1; dst.dtype <= REFERENCE_LAST_NUMBER; dst.dtype++) {
		for (unsigned flags = 0; flags < 16; flags++) {
			dst.flags = flags % 4 & reference_valid_flags(dst.dtype);
			src.flags = flags / 4 & reference_valid_flags(from);
			if (dst.flags + 4 * src.flags == flags)
				check(&dst, &src);
		}
	}
	finish();
}
