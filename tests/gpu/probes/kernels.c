/* Whether the kernels load, give the host's bits, and are fast. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/probes/copy.h"
#include "tests/gpu/probes/figure.h"
#include "tests/gpu/probes/pattern.h"
#include "tests/gpu/probes/probes.h"

#define N_HALVES 65536
/* One more than the most lanes of a converting packet. */
#define SPACING 9
#define MIN_TIMED_US 50000

#define X(walk, dst, src) { DTYPE_##dst, DTYPE_##src },
static const struct {
	enum dtype dst, src;
} pairs[KERNEL_COUNT] = { KERNELS(X) };
#undef X

/* A source on the host and on the GPU, and a destination. */
struct bench {
	void *source;
	struct buffer dst, src;
};

static struct bench bench_new(size_t n_bytes)
{
	return (struct bench){
		.source = pattern_new(n_bytes, 0),
		.dst = buffer_new(WAY_IPC, n_bytes),
		.src = pattern_new_buffer(WAY_IPC, n_bytes, 0),
	};
}

static void bench_free(struct bench *bench)
{
	free(bench->source);
	buffer_free(&bench->dst);
	buffer_free(&bench->src);
}

/* Clears the destination, so that a kernel that does nothing cannot pass. */
static struct copy bench_prepare(const struct bench *bench, enum dtype dst, enum dtype src,
                                 enum kernel_walk walk, int64_t n_rows, int64_t n_columns)
{
	must(driver.cuMemsetD8Async, bench->dst.address, 0xee, bench->dst.n_bytes, NULL);
	return (struct copy){
		.dst = bench->dst.address,
		.src = bench->src.address,
		.dst_dtype = dst,
		.src_dtype = src,
		.n_rows = n_rows,
		.n_columns = n_columns,
		.transposed = walk == KERNEL_TILED || walk == KERNEL_TILED_VECTOR,
		.src_offset = walk == KERNEL_STRIDED || walk == KERNEL_TILED,
	};
}

static void check_kernel(const struct bench *bench, unsigned kernel, int64_t n_rows,
                         int64_t n_columns)
{
	bool any = pairs[kernel].dst == DTYPE_ANY;
	struct copy copy = bench_prepare(bench, any ? DTYPE_FLOAT8_E5M2 : pairs[kernel].dst,
	                                 any ? DTYPE_FLOAT32 : pairs[kernel].src,
	                                 kernel % KERNEL_WALK_COUNT, n_rows, n_columns);

	copy_queue(&copy);
	copy_expect_rows(&copy, bench->source, 0, n_rows);
}

void probe_fatbin(void)
{
	struct bench bench;
	int64_t start_ns;

	context_start();
	start_ns = now_ns();
	copy_load_kernels();
	figure(microseconds_since(start_ns) / 1000, "ms", "load");

	/* Neither shape fills its last tiles. The odd one keeps elements from being widened. */
	bench = bench_new(BUFFER_SMALL_BYTES);
	for (unsigned kernel = 0; kernel < KERNEL_COUNT; kernel++) {
		check_kernel(&bench, kernel, 67, 131);
		check_kernel(&bench, kernel, 80, 144);
	}
	bench_free(&bench);
	printf("all %d kernels load, and the %u that these copies choose give the host's bits\n",
	       KERNEL_COUNT, copy_count_kernels_used());
}

/* The low halves of a float32 at and around the ties of float16 and bfloat16. */
static const uint16_t low_halves[] = {
	0x0000, 0x0001, 0x0fff, 0x1000, 0x1001, 0x2000, 0x2fff, 0x3000,
	0x4000, 0x6000, 0x7fff, 0x8000, 0x8001, 0xc000, 0xf000, 0xffff,
};

/* Returns how many inputs there are. One more follows them, for a copy at an offset. */
static int64_t write_inputs(const struct bench *bench, enum dtype dtype)
{
	int64_t n_inputs = dtype == DTYPE_FLOAT32 ? N_HALVES * ARRAY_SIZE(low_halves) : N_HALVES;
	uint32_t *singles = bench->source;
	uint16_t *halves = bench->source;

	/* The other dtypes take these bits as they come. */
	for (uint32_t i = 0; i < (n_inputs + 1) * (dtype_size(dtype) == 8 ? 4 : 1); i++) {
		if (dtype == DTYPE_FLOAT32)
			singles[i] = i << 16 | low_halves[i / N_HALVES % ARRAY_SIZE(low_halves)];
		else
			halves[i] = (uint16_t)i;
	}
	upload(bench->src.address, bench->source, (size_t)((n_inputs + 1) * dtype_size(dtype)));
	return n_inputs;
}

/*
 * Every value of an 8- or 16-bit dtype, with zeros between. A NaN sends its whole packet through
 * software, so only this way is each of the others sure to meet the GPU's own instruction.
 */
static int64_t write_spaced_inputs(const struct bench *bench, enum dtype dtype)
{
	size_t size = (size_t)dtype_size(dtype);
	size_t n_inputs = (size_t)N_HALVES * SPACING;

	memset(bench->source, 0, (n_inputs + 1) * size);
	for (size_t i = 0; i < N_HALVES; i++) {
		uint16_t bits = (uint16_t)(size == 1 ? i + i / 256 : i);

		memcpy((char *)bench->source + (1 + i * SPACING) * size, &bits, size);
	}
	upload(bench->src.address, bench->source, (n_inputs + 1) * size);
	return (int64_t)n_inputs;
}

void probe_conversions(void)
{
	struct bench bench;

	context_start();
	copy_load_kernels();
	bench = bench_new(2 * BUFFER_SMALL_BYTES);
	for (unsigned kernel = 0; kernel < KERNEL_COUNT; kernel++) {
		enum dtype src = pairs[kernel].src;

		if (pairs[kernel].dst == src)
			continue;
		check_kernel(&bench, kernel, write_inputs(&bench, src) / 256, 256);
		if (dtype_size(src) <= 2)
			check_kernel(&bench, kernel, write_spaced_inputs(&bench, src) / 256, 256);
	}
	bench_free(&bench);
	printf("%u kernels give the host's bits for every 8- and 16-bit source and %zu float32 "
	       "values\n",
	       copy_count_kernels_used(), N_HALVES * ARRAY_SIZE(low_halves));
}

static void queue_driver_copy(const struct copy *copy)
{
	must(driver.cuMemcpyDtoDAsync, copy->dst, copy->src,
	     (size_t)(copy->n_rows * copy->n_columns * dtype_size(copy->dst_dtype)), NULL);
}

/* In GB/s, read plus written. The shorter batches warm the GPU up. */
static double measure(const struct bench *bench, enum dtype dst, enum dtype src,
                      enum kernel_walk walk, void (*queue)(const struct copy *copy))
{
	int64_t n_elements = (int64_t)bench->dst.n_bytes / MAX(dtype_size(dst), dtype_size(src));
	int64_t n_bytes = n_elements * (dtype_size(dst) + dtype_size(src));
	int64_t n_columns = 1;
	double elapsed_us = 0;
	int64_t n_copies = 0;
	struct copy copy;

	while (n_columns * n_columns < n_elements)
		n_columns *= 2;
	copy = bench_prepare(bench, dst, src, walk, n_elements / n_columns, n_columns);
	/* One row less leaves room for the offset. */
	if (copy.src_offset) {
		n_bytes -= n_bytes / copy.n_rows;
		copy.n_rows--;
	}

	while (elapsed_us < MIN_TIMED_US) {
		int64_t start_ns;

		context_finish("a timed copy");
		start_ns = now_ns();
		n_copies = 2 * n_copies + 1;
		for (int64_t i = 0; i < n_copies; i++)
			queue(&copy);
		context_finish("a timed copy");
		elapsed_us = microseconds_since(start_ns);
	}

	copy_expect_rows(&copy, bench->source, 0, 2);
	copy_expect_rows(&copy, bench->source, copy.n_rows - 2, 2);
	return (double)(n_copies * n_bytes) / elapsed_us / 1000;
}

void probe_copy_ceiling(void)
{
	static const struct {
		const char *name;
		enum dtype dst, src;
		enum kernel_walk walk;
	} cases[] = {
		{ "dense", DTYPE_FLOAT32, DTYPE_FLOAT32, KERNEL_STRIDED_VECTOR },
		{ "unaligned", DTYPE_FLOAT32, DTYPE_FLOAT32, KERNEL_STRIDED },
		{ "bfloat16-from-float32", DTYPE_BFLOAT16, DTYPE_FLOAT32, KERNEL_STRIDED_VECTOR },
		{ "float16-from-float32", DTYPE_FLOAT16, DTYPE_FLOAT32, KERNEL_STRIDED_VECTOR },
		{ "float32-from-float16", DTYPE_FLOAT32, DTYPE_FLOAT16, KERNEL_STRIDED_VECTOR },
		{ "e4m3fn-from-bfloat16", DTYPE_FLOAT8_E4M3FN, DTYPE_BFLOAT16,
		  KERNEL_STRIDED_VECTOR },
		{ "bfloat16-from-e4m3fn", DTYPE_BFLOAT16, DTYPE_FLOAT8_E4M3FN,
		  KERNEL_STRIDED_VECTOR },
		{ "transpose-uint8", DTYPE_UINT8, DTYPE_UINT8, KERNEL_TILED_VECTOR },
		{ "transpose-float16", DTYPE_FLOAT16, DTYPE_FLOAT16, KERNEL_TILED_VECTOR },
		{ "transpose-float32", DTYPE_FLOAT32, DTYPE_FLOAT32, KERNEL_TILED_VECTOR },
		{ "transpose-unaligned", DTYPE_FLOAT32, DTYPE_FLOAT32, KERNEL_TILED },
	};
	double percentages[ARRAY_SIZE(cases)];
	struct bench bench;
	double ceiling;

	context_start();
	copy_load_kernels();
	bench = bench_new(buffer_large_bytes());
	ceiling = measure(&bench, DTYPE_UINT8, DTYPE_UINT8, KERNEL_STRIDED_VECTOR,
	                  queue_driver_copy);
	figure(ceiling, "GB/s", "cuMemcpyDtoD");

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		double rate = measure(&bench, cases[i].dst, cases[i].src, cases[i].walk,
		                      copy_queue);

		figure(rate, "GB/s", "%s", cases[i].name);
		percentages[i] = 100 * rate / ceiling;
	}
	figure(quantile(percentages, ARRAY_SIZE(cases), 0), "%", "slowest-of-ceiling");
	printf("timed %zu kinds of copy of %s beside cuMemcpyDtoD, in bytes read plus written\n",
	       ARRAY_SIZE(cases), text_size(bench.dst.n_bytes).chars);
	bench_free(&bench);
}
