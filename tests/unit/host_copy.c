/* Each looped test runs once for each set of kernels. */
#include <fenv.h>
#include <stdlib.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "src/device/host/copy.h"
#include "src/device/host/kernels.h"
#include "tests/support/edges.h"
#include "tests/support/reference.h"
#include "tests/support/runner.h"

/* Enough to be shared among threads and written past the cache. */
#define LARGE_BYTES (4 * MIB + 64 * KIB)

static const enum dtype halves[] = { DTYPE_FLOAT16, DTYPE_BFLOAT16 };

/* Destination and source: every size of element, and every direction of conversion. */
static const enum dtype pairs[][2] = {
	{ DTYPE_UINT8, DTYPE_UINT8 },           { DTYPE_INT16, DTYPE_INT16 },
	{ DTYPE_FLOAT32, DTYPE_FLOAT32 },       { DTYPE_INT64, DTYPE_INT64 },
	{ DTYPE_COMPLEX128, DTYPE_COMPLEX128 }, { DTYPE_BFLOAT16, DTYPE_FLOAT32 },
	{ DTYPE_FLOAT32, DTYPE_FLOAT16 },       { DTYPE_FLOAT16, DTYPE_BFLOAT16 },
	{ DTYPE_COMPLEX128, DTYPE_INT8 },       { DTYPE_BOOL, DTYPE_COMPLEX64 },
};

static const struct host_kernels *kernels;
static struct thread_pool *pool;
static struct random seed;
static struct error error;

/* Returns false if this processor lacks the set. */
static bool set_up(int level)
{
	kernels = host_kernels_at((enum host_level)level);
	seed.state = (uint64_t)level;
	ck_assert_done(thread_pool_new(3, &pool, &error), error);
	return kernels != NULL;
}

/* Memory that ends with a layout's last element, so that a sanitizer sees any step beyond. */
struct buffer {
	char *bytes;
	size_t n_bytes;
	char *base; /* what the layout's offset counts from */
};

static struct buffer buffer_new(const struct layout *layout, int64_t misalignment)
{
	struct span span = layout_span(layout);
	struct buffer buffer = { .n_bytes = (size_t)(span.end - span.begin + misalignment) };

	if (posix_memalign((void **)&buffer.bytes, CACHE_LINE_BYTES, buffer.n_bytes) != 0)
		abort();
	random_fill(&seed, buffer.bytes, buffer.n_bytes);
	buffer.base = buffer.bytes + misalignment - span.begin;
	return buffer;
}

/* With no cache, even a small copy goes the way of the large ones. */
static void check_copy_from(const struct layout *dst, const struct layout *src, const char *base,
                            int64_t misalignment)
{
	static const struct host_habits habits[] = { { 0, true, BLOCK_BYTES },
		                                     { INT64_MAX, true, BLOCK_BYTES },
		                                     { 0, false, CACHE_LINE_BYTES } };
	struct buffer actual = buffer_new(dst, misalignment);
	char *expected = malloc(actual.n_bytes + 1);
	char *before = malloc(actual.n_bytes + 1);
	struct plan plan;

	memcpy(before, actual.bytes, actual.n_bytes);
	memcpy(expected, actual.bytes, actual.n_bytes);
	reference_copy(expected + (actual.base - actual.bytes), dst, base, src);

	ck_assert_done(plan_copy(&(struct operand){ NULL, (uintptr_t)actual.base, dst },
	                         &(struct operand){ NULL, (uintptr_t)base, src }, &plan, &error),
	               error);
	for (size_t i = 0; i < ARRAY_SIZE(habits); i++) {
		memcpy(actual.bytes, before, actual.n_bytes);
		host_copy_with_kernels(pool, &plan, kernels, habits[i]);
		ck_assert_msg(memcmp(actual.bytes, expected, actual.n_bytes) == 0,
		              "%s, habits %zu: %s from %s is wrong", kernels->name, i,
		              layout_text(dst).chars, layout_text(src).chars);
	}

	free(before);
	free(expected);
	free(actual.bytes);
}

static int64_t draw_misalignment(void)
{
	return random_between(&seed, 0, 1) * random_between(&seed, 1, CACHE_LINE_BYTES - 1);
}

static void check_copy(const struct layout *dst, const struct layout *src)
{
	struct buffer source = buffer_new(src, draw_misalignment());

	check_copy_from(dst, src, source.base, draw_misalignment());
	free(source.bytes);
}

static struct layout matrix(enum dtype dtype, int64_t n_rows, int64_t n_columns, int64_t row_stride,
                            int64_t stride)
{
	return (struct layout){ dtype, 2, 0, { n_rows, n_columns }, { row_stride, stride }, 0 };
}

static void check_transpose(const enum dtype *pair, int64_t n_rows, int64_t n_columns)
{
	struct layout dst = matrix(pair[0], n_rows, n_columns, n_columns, 1);
	struct layout src = matrix(pair[1], n_rows, n_columns, 1, n_rows);

	check_copy(&dst, &src);
}

static void check_rows(const enum dtype *pair, int64_t n_rows, int64_t n_columns, int64_t dst_gap,
                       int64_t src_stride)
{
	struct layout dst = matrix(pair[0], n_rows, n_columns, n_columns + dst_gap, 1);
	struct layout src = matrix(pair[1], n_rows, n_columns, n_columns * llabs(src_stride) + 1,
	                           src_stride);

	check_copy(&dst, &src);
}

static void check_samples(int n_samples, int64_t max_elements)
{
	for (int i = 0; i < n_samples; i++) {
		struct sample sample;

		sample_draw(&sample, &seed, max_elements, true);
		check_copy(&sample.dst, &sample.src);
	}
}

static int64_t large_count(const enum dtype *pair)
{
	return LARGE_BYTES / MAX(dtype_size(pair[0]), dtype_size(pair[1]));
}

TEST_LOOP(random_layouts_match_the_reference, HOST_LEVEL_END)
{
	if (set_up(_i)) {
		check_samples(2000, 300);
		check_samples(400, 30000);
		check_samples(12, 2000000);
	}
	thread_pool_free(pool);
}

TEST_LOOP(transposes_of_every_proportion_match_the_reference, HOST_LEVEL_END)
{
	static const int64_t sides[] = { 2, 3, 4, 5, 15, 16, 17, 33, 64, 97, 129, 384, 385, 2500 };
	bool present = set_up(_i);

	for (size_t pair = 0; present && pair < ARRAY_SIZE(pairs); pair++)
		for (size_t i = 0; i < ARRAY_SIZE(sides); i++)
			for (size_t j = 0; j < ARRAY_SIZE(sides) && sides[i] * sides[j] < 100000;
			     j++)
				check_transpose(pairs[pair], sides[i], sides[j]);
	thread_pool_free(pool);
}

TEST_LOOP(rows_of_every_length_and_small_stride_match_the_reference, HOST_LEVEL_END)
{
	bool present = set_up(_i);

	for (size_t pair = 0; present && pair < ARRAY_SIZE(pairs); pair++)
		for (int64_t stride = -2; stride <= MAX_CHANNELS + 1; stride++)
			for (int64_t length = 1; length <= BLOCK_BYTES + 2; length++)
				check_rows(pairs[pair], 2, length, length % 2, stride);
	thread_pool_free(pool);
}

TEST_LOOP(large_transposes_match_the_reference, HOST_LEVEL_END)
{
	static const int64_t sides[] = { 2, 3, 21, 1024, 1531 };
	bool present = set_up(_i);

	for (size_t i = 0; present && i < 2 * ARRAY_SIZE(sides); i++) {
		const enum dtype *pair = pairs[(i + _i) % ARRAY_SIZE(pairs)];
		int64_t side = sides[i / 2];
		int64_t other = divide_up(large_count(pair), side);

		check_transpose(pair, i % 2 ? side : other, i % 2 ? other : side);
	}
	thread_pool_free(pool);
}

TEST_LOOP(large_transposes_are_right_to_their_ragged_edges_however_rows_are_aligned, HOST_LEVEL_END)
{
	bool present = set_up(_i);

	for (size_t i = 0; present && pairs[i][0] == pairs[i][1]; i++) {
		int64_t n_rows = large_count(pairs[i]) / 2000 + 3;
		struct layout dst = matrix(pairs[i][0], n_rows, 2011, 2112, 1);
		struct layout src = matrix(pairs[i][1], n_rows, 2011, 1, i % 2 ? -n_rows : n_rows);
		struct buffer source = buffer_new(&src, draw_misalignment());

		check_copy_from(&dst, &src, source.base, 0);
		dst.strides[0] = 2013;
		check_copy_from(&dst, &src, source.base, draw_misalignment());
		free(source.bytes);
	}
	thread_pool_free(pool);
}

TEST_LOOP(large_copies_of_rows_match_the_reference, HOST_LEVEL_END)
{
	/* Columns (0 for a single row), the destination's gap and the source's stride. */
	static const int64_t cases[][3] = { { 0, 0, 1 },  { 0, 0, 2 },    { 3, 0, 1 },
		                            { 64, 0, 1 }, { 301, 5, 1 },  { 5003, 1, 0 },
		                            { 77, 0, 1 }, { 9001, 0, -1 } };
	bool present = set_up(_i);

	for (size_t i = 0; present && i < ARRAY_SIZE(cases); i++) {
		const enum dtype *pair = pairs[(i + 3 * (size_t)_i) % ARRAY_SIZE(pairs)];
		int64_t n_columns = cases[i][0] ? cases[i][0] : large_count(pair) + 7;

		check_rows(pair, divide_up(large_count(pair), n_columns), n_columns, cases[i][1],
		           cases[i][2]);
	}
	thread_pool_free(pool);
}

static void check_pairs_from(enum dtype from)
{
	struct edges edges = edges_new(from);
	struct layout src = { from, 1, 0, { edges.count }, { 1 }, 0 };
	struct layout dst = src;

	for (dst.dtype = 1; dst.dtype <= REFERENCE_LAST_NUMBER; dst.dtype++)
		check_copy_from(&dst, &src, edges.bytes, draw_misalignment());
	free(edges.bytes);
}

/* Every pair's edges, and under every top half of a float32 the bits at which rounding turns. */
static void check_values(void)
{
	static const uint16_t turns[] = { 0x0000, 0x0001, 0x0fff, 0x1000, 0x1001, 0x2000, 0x3000,
		                          0x4000, 0x7fff, 0x8000, 0x8001, 0xefff, 0xf000, 0xffff };
	static uint32_t singles[ARRAY_SIZE(turns) << 16];

	for (size_t i = 0; i < ARRAY_SIZE(singles); i++)
		singles[i] = (uint32_t)(i << 16) | turns[i >> 16];

	for (enum dtype from = 1; from <= REFERENCE_LAST_NUMBER; from++)
		check_pairs_from(from);
	for (size_t i = 0; i < ARRAY_SIZE(halves); i++)
		check_copy_from(
			&(struct layout){ halves[i], 1, 0, { ARRAY_SIZE(singles) }, { 1 }, 0 },
			&(struct layout){ DTYPE_FLOAT32, 1, 0, { ARRAY_SIZE(singles) }, { 1 }, 0 },
			(const char *)singles, 0);
}

static void check_flags(enum dtype to, enum dtype from)
{
	for (unsigned flags = 0; flags < 16; flags++) {
		struct layout dst = { to, 1, 0, { random_between(&seed, 1, 600) }, { 1 }, 0 };
		struct layout src = dst;

		src.dtype = from;
		dst.flags = flags % 4 & reference_valid_flags(to);
		src.flags = flags / 4 & reference_valid_flags(from);
		if (dst.flags + 4 * src.flags == flags)
			check_copy(&dst, &src);
	}
}

TEST_LOOP(every_pair_applies_the_flags_of_either_side, HOST_LEVEL_END)
{
	bool present = set_up(_i);

	for (enum dtype from = 1; present && from <= REFERENCE_LAST_NUMBER; from++)
		for (enum dtype to = 1; to <= REFERENCE_LAST_NUMBER; to++)
			check_flags(to, from);
	thread_pool_free(pool);
}

TEST_LOOP(conversions_give_the_bits_of_the_scalar_definition, HOST_LEVEL_END)
{
	if (set_up(_i))
		check_values();
	thread_pool_free(pool);
}

TEST_LOOP(conversions_neither_heed_nor_change_the_float_mode, HOST_LEVEL_END)
{
	if (set_up(_i)) {
		feclearexcept(FE_ALL_EXCEPT);
		fesetround(FE_UPWARD);
#ifdef __x86_64__
		/* Flush to zero, take subnormals as zero, and trap on every exception. */
		_mm_setcsr((_mm_getcsr() | 0x8040) & ~_MM_MASK_MASK);
#endif
		check_values();
#ifdef __x86_64__
		ck_assert_uint_eq(_mm_getcsr(), 0x8040 | _MM_ROUND_UP);
#endif
		ck_assert_int_eq(fetestexcept(FE_ALL_EXCEPT), 0);
		fesetenv(FE_DFL_ENV);
	}
	thread_pool_free(pool);
}

TEST_LOOP(a_name_caps_the_choice_of_kernels, HOST_LEVEL_END)
{
#ifdef __aarch64__
	static const char *const names[] = { "portable", "neon" };
#else
	static const char *const names[] = { "portable", "avx2", "avx512" };
#endif
	const struct host_kernels *named = host_kernels_at((enum host_level)_i);
	const struct host_kernels *best = host_kernels_choose(NULL);

	ck_assert_ptr_eq(host_kernels_choose(names[_i]), named ? named : best);
	ck_assert_ptr_eq(host_kernels_choose("Portable"), &host_kernels_portable);
	ck_assert_ptr_eq(host_kernels_choose("unheard of"), best);
}
