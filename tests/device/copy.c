/* Copies within a GPU, to it and from it, against the reference. */
#include <stdlib.h>

#include "tests/device/fixture.h"

enum route {
	WITHIN_GPU,
	TO_GPU,
	FROM_GPU,
	N_ROUTES,
};

static const enum dtype floats[] = { DTYPE_FLOAT32, DTYPE_FLOAT16, DTYPE_BFLOAT16,
	                             DTYPE_FLOAT8_E4M3FN };

/* A destination's and a source's dtype for each set of kernels. */
static const enum dtype pairs[][2] = {
	{ DTYPE_INT8, DTYPE_INT8 },
	{ DTYPE_FLOAT16, DTYPE_FLOAT16 },
	{ DTYPE_FLOAT32, DTYPE_FLOAT32 },
	{ DTYPE_COMPLEX64, DTYPE_COMPLEX64 },
	{ DTYPE_COMPLEX128, DTYPE_COMPLEX128 },
	{ DTYPE_FLOAT16, DTYPE_FLOAT32 },
	{ DTYPE_FLOAT16, DTYPE_BFLOAT16 },
	{ DTYPE_BFLOAT16, DTYPE_FLOAT32 },
	{ DTYPE_BFLOAT16, DTYPE_FLOAT16 },
	{ DTYPE_FLOAT32, DTYPE_FLOAT16 },
	{ DTYPE_FLOAT32, DTYPE_BFLOAT16 },
	{ DTYPE_FLOAT32, DTYPE_FLOAT64 },
	{ DTYPE_FLOAT32, DTYPE_INT64 },
	{ DTYPE_FLOAT32, DTYPE_UINT8 },
	{ DTYPE_FLOAT32, DTYPE_FLOAT8_E4M3FN },
	{ DTYPE_BFLOAT16, DTYPE_FLOAT8_E4M3FN },
	{ DTYPE_FLOAT8_E4M3FN, DTYPE_FLOAT32 },
	{ DTYPE_FLOAT8_E4M3FN, DTYPE_BFLOAT16 },
};

static struct random generator = { 1 };
static struct memory dst_memory, src_memory;

static void start(uint64_t n_bytes)
{
	fixture_start();
	dst_memory = fixture_allocate(n_bytes, SHARING_AUTO);
	src_memory = fixture_allocate(n_bytes, SHARING_IPC);
}

static void finish(void)
{
	ops->release(&dst_memory);
	ops->release(&src_memory);
}

static struct operand place(bool on_gpu, const struct memory *memory, const void *bytes,
                            size_t n_bytes, const struct layout *layout)
{
	if (!on_gpu)
		return (struct operand){ host, (uintptr_t)bytes, layout };
	fixture_write(memory->address, bytes, n_bytes);
	return (struct operand){ gpu, memory->address, layout };
}

/* Compares the destination's whole buffer, so that a stray write shows too. */
static void check_values(enum route route, const struct sample *sample, const void *src)
{
	char *expected = malloc(sample->dst_bytes);
	char *dst = malloc(sample->dst_bytes);

	random_fill(&generator, dst, sample->dst_bytes);
	memcpy(expected, dst, sample->dst_bytes);
	reference_copy(expected, &sample->dst, src, &sample->src);

	ck_assert_done(
		fixture_copy(
			place(route != FROM_GPU, &dst_memory, dst, sample->dst_bytes, &sample->dst),
			place(route != TO_GPU, &src_memory, src, sample->src_bytes, &sample->src)),
		error);
	if (route != FROM_GPU)
		fixture_read(dst, dst_memory.address, sample->dst_bytes);
	ck_assert_msg(memcmp(dst, expected, sample->dst_bytes) == 0, "%s from %s",
	              layout_text(&sample->dst).chars, layout_text(&sample->src).chars);
	free(dst);
	free(expected);
}

static void check_sample(enum route route, const struct sample *sample)
{
	char *src = malloc(sample->src_bytes);

	random_fill(&generator, src, sample->src_bytes);
	check_values(route, sample, src);
	free(src);
}

static struct sample sample_of(struct layout dst, struct layout src)
{
	return (struct sample){ dst, src, (size_t)layout_span(&dst).end + 64,
		                (size_t)layout_span(&src).end };
}

static void check_layouts(enum route route, struct layout dst, struct layout src)
{
	struct sample sample = sample_of(dst, src);

	check_sample(route, &sample);
}

static struct layout row(enum dtype dtype, int64_t offset, int64_t n_elements)
{
	return (struct layout){ dtype, 1, offset, { n_elements }, { 1 }, 0 };
}

TEST_LOOP(random_copies_equal_the_reference, N_ROUTES)
{
	generator.state += (uint64_t)_i;
	start(16 * MIB);
	for (int round = 0; round < 400; round++) {
		struct sample sample;

		sample_draw(&sample, &generator, 6000, true);
		check_sample((enum route)_i, &sample);
	}
	finish();
}

TEST(transposes_are_right_at_every_edge_of_a_tile)
{
	static const int64_t shapes[][2] = { { 16, 16 }, { 80, 144 }, { 272, 160 }, { 65, 127 },
		                             { 32, 67 }, { 2, 700 },  { 700, 3 } };

	start(2 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(pairs) * ARRAY_SIZE(shapes); i++) {
		const enum dtype *pair = pairs[i / ARRAY_SIZE(shapes)];
		int64_t n = shapes[i % ARRAY_SIZE(shapes)][0];
		int64_t m = shapes[i % ARRAY_SIZE(shapes)][1];

		check_layouts(WITHIN_GPU,
		              (struct layout){ pair[0], 3, 0, { 2, n, m }, { n * m, m, 1 }, 0 },
		              (struct layout){ pair[1], 3, 0, { 2, n, m }, { n * m, 1, n }, 0 });
	}
	finish();
}

TEST(rows_are_right_at_every_alignment)
{
	start(2 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		for (int64_t offset = 0; offset <= 16; offset++) {
			struct layout dst = { pairs[i][0], 2, offset, { 3, 64 }, { 80, 1 }, 0 };
			struct layout src = { pairs[i][1], 2, offset, { 3, 64 }, { 96, 1 }, 0 };

			check_layouts(WITHIN_GPU, dst, src);
			src.offset = 0;
			check_layouts(WITHIN_GPU, dst, src);
			dst.shape[1] = src.shape[1] = 37;
			check_layouts(WITHIN_GPU, dst, src);
		}
	}
	finish();
}

TEST(a_copy_of_the_highest_rank_is_right)
{
	struct layout dst = { .dtype = DTYPE_FLOAT16, .rank = LAYOUT_MAX_RANK };
	struct layout src = { .dtype = DTYPE_FLOAT32, .rank = LAYOUT_MAX_RANK };

	for (unsigned i = 0; i < LAYOUT_MAX_RANK; i++) {
		dst.shape[i] = src.shape[i] = 1 + i % 2;
		dst.strides[i] = INT64_C(1) << i / 2;
		src.strides[i] = INT64_C(1) << (LAYOUT_MAX_RANK - 1 - i) / 2;
	}
	start(2 * MIB);
	check_layouts(WITHIN_GPU, dst, src);
	finish();
}

TEST(every_16_bit_value_converts_as_on_the_host)
{
	static uint16_t values[UINT16_MAX + 1];

	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		values[i] = (uint16_t)i;

	start(2 * MIB);
	for (size_t from = 1; from < ARRAY_SIZE(floats); from++) {
		/* An offset of 1 on one side rules out the vector kernel. */
		for (int64_t i = 0; i < 2 * (int64_t)ARRAY_SIZE(floats); i++) {
			struct sample sample =
				sample_of(row(floats[i / 2], i % 2, ARRAY_SIZE(values)),
			                  row(floats[from], 0, ARRAY_SIZE(values)));

			check_values(WITHIN_GPU, &sample, values);
		}
	}
	finish();
}

TEST(float32_rounds_as_on_the_host_at_and_beside_ties)
{
	static const uint16_t lows[] = {
		0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001
	};
	static uint32_t values[ARRAY_SIZE(lows) << 16];

	for (uint32_t i = 0; i < ARRAY_SIZE(values); i++)
		values[i] = i << 16 | lows[i >> 16];

	start(sizeof(values));
	for (size_t to = 1; to < ARRAY_SIZE(floats); to++) {
		struct sample sample = sample_of(row(floats[to], 0, ARRAY_SIZE(values)),
		                                 row(DTYPE_FLOAT32, 0, ARRAY_SIZE(values)));

		check_values(WITHIN_GPU, &sample, values);
	}
	finish();
}

/* More chunks than slots, both straight to the tensor and through a kernel. */
TEST_LOOP(staging_slots_are_reused_only_when_idle, 2)
{
	enum route route = _i ? TO_GPU : FROM_GPU;
	int64_t n = 1100;

	ck_assert_int_gt(n * n * 16, STAGING_COUNT * STAGING_BYTES);
	start(20 * MIB);
	check_layouts(route, row(DTYPE_COMPLEX128, 1, n * n), row(DTYPE_COMPLEX128, 2, n * n));
	check_layouts(route, (struct layout){ DTYPE_COMPLEX128, 2, 0, { n, n }, { n + 1, 1 }, 0 },
	              (struct layout){ DTYPE_COMPLEX128, 2, 0, { n, n }, { 1, n + 2 }, 0 });
	finish();
}

TEST(offsets_past_32_bits_are_right_in_both_directions)
{
	int64_t far = (INT64_C(1) << 32) + 8;
	struct layout spread = { DTYPE_UINT8, 2, 0, { 2, 3 }, { far, 1 }, 0 };
	struct layout reversed = { DTYPE_UINT8, 2, far, { 2, 3 }, { -far, 1 }, 0 };
	struct layout dense = { DTYPE_UINT8, 2, 0, { 2, 3 }, { 3, 1 }, 0 };
	struct memory memory;
	char letters[7] = "abcdef";

	fixture_start();
	memory = fixture_allocate((uint64_t)far + 3, SHARING_AUTO);
	ck_assert_done(ops->commit(stream, memory.address, memory.shared.n_bytes, &error), error);
	ck_assert_done(fixture_copy((struct operand){ gpu, memory.address, &spread },
	                            (struct operand){ host, (uintptr_t)letters, &dense }),
	               error);
	ck_assert(fixture_holds(memory.address + (uintptr_t)far, 'd', 1));
	ck_assert_done(fixture_copy((struct operand){ host, (uintptr_t)letters, &dense },
	                            (struct operand){ gpu, memory.address, &reversed }),
	               error);
	ck_assert_str_eq(letters, "defabc");
	ops->release(&memory);
}

TEST(a_misaligned_address_is_refused_before_it_reaches_a_kernel)
{
	struct layout singles = row(DTYPE_FLOAT32, 0, 8);
	struct layout halves = row(DTYPE_FLOAT16, 0, 8);

	start(2 * MIB);
	ck_assert_int_lt(fixture_copy((struct operand){ gpu, dst_memory.address, &halves },
	                              (struct operand){ gpu, src_memory.address + 2, &singles }),
	                 0);
	ck_assert_contains(error.message, "not aligned for float32");
	ck_assert(!gpu->lost);
	finish();
}
