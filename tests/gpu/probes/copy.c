#include "tests/gpu/probes/copy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "src/device/cuda/launch.h"
#include "src/tensor/scalar.h"
#include "tests/gpu/probes/pattern.h"

#define BUSY_LIMIT_MS 2000

extern const char cuda_fatbin[] __attribute__((visibility("hidden")));

#define X(walk, dst, src) KERNEL_NAME(walk, dst, src),
static const char *const names[KERNEL_COUNT] = { KERNELS(X) };
#undef X
static CUfunction functions[KERNEL_COUNT];
static bool used[KERNEL_COUNT];

void copy_load_kernels(void)
{
	CUmodule module;

	must(driver.cuModuleLoadData, &module, cuda_fatbin);
	for (size_t i = 0; i < KERNEL_COUNT; i++) {
		CUresult result = driver.cuModuleGetFunction(&functions[i], module, names[i]);

		if (result != CUDA_SUCCESS)
			fail("cannot load %s: %s", names[i], driver_result_text(result).chars);
	}
}

unsigned copy_count_kernels_used(void)
{
	unsigned n_used = 0;

	for (size_t i = 0; i < KERNEL_COUNT; i++)
		n_used += used[i];
	return n_used;
}

struct copy copy_of_bytes(CUdeviceptr dst, CUdeviceptr src, size_t n_bytes)
{
	return (struct copy){
		.dst = dst,
		.src = src,
		.dst_dtype = DTYPE_UINT8,
		.src_dtype = DTYPE_UINT8,
		.n_rows = 1,
		.n_columns = (int64_t)n_bytes,
	};
}

static struct layout source_layout(const struct copy *copy)
{
	return (struct layout){
		.dtype = copy->src_dtype,
		.rank = 2,
		.offset = copy->src_offset,
		.shape = { copy->n_rows, copy->n_columns },
		.strides = { copy->transposed ? 1 : copy->n_columns,
		             copy->transposed ? copy->n_rows : 1 },
	};
}

static size_t choose_launches(const struct copy *copy, struct launch *launches)
{
	struct layout dst = {
		copy->dst_dtype, 2, 0, { copy->n_rows, copy->n_columns }, { copy->n_columns, 1 }, 0,
	};
	struct layout src = source_layout(copy);
	struct error error;
	struct plan plan;

	if (plan_copy(&(struct operand){ NULL, copy->dst, &dst },
	              &(struct operand){ NULL, copy->src, &src }, &plan, &error) < 0 ||
	    launch_check(&plan, &error) < 0)
		fail("cannot plan a copy: %s", error.message);
	return launch_choose(&plan, launches);
}

/* An outermost dimension that moves on neither side, which no plan may have. */
static void repeat(struct launch *launch, uint32_t n_repeats)
{
	struct kernel_arguments *arguments = &launch->arguments;

	arguments->dimensions[arguments->rank++] = (struct kernel_dimension){ .size = n_repeats };
	arguments->n_packets *= n_repeats;
	launch->n_blocks *= n_repeats;
}

void copy_queue(const struct copy *copy)
{
	struct launch launches[LAUNCH_MAX_COUNT];
	size_t n_launches = choose_launches(copy, launches);

	for (struct launch *launch = launches; launch < launches + n_launches; launch++) {
		void *parameters[] = { &launch->arguments };

		if (copy->n_repeats && !copy->transposed)
			repeat(launch, copy->n_repeats);
		must(driver.cuLaunchKernel, functions[launch->kernel], launch->n_blocks, 1, 1,
		     KERNEL_THREADS, 1, 1, 0, copy->stream, parameters, NULL);
		used[launch->kernel] = true;
	}
}

bool copy_until_ready(const struct copy *copy, const struct peer *peer)
{
	int64_t deadline_ms = now_ms() + BUSY_LIMIT_MS;

	do {
		copy_queue(copy);
		context_finish("a run of copies");
	} while (!peer_is_ready(peer) && now_ms() < deadline_ms);
	return peer_is_ready(peer);
}

/* Elements are zero-extended, little-endian. */
struct element {
	uint64_t low, high;
};

static struct element element_at(const void *bytes, enum dtype dtype, int64_t index)
{
	struct element element = { 0 };

	memcpy(&element, (const char *)bytes + index * dtype_size(dtype),
	       (size_t)dtype_size(dtype));
	return element;
}

static struct element convert(enum dtype to, enum dtype from, struct element element)
{
	struct scalar_type dst = scalar_type_of(to, false, false);
	struct scalar_type src = scalar_type_of(from, false, false);

	scalar_pack(dst, scalar_convert(dst, src, scalar_unpack(src, element.low, element.high)),
	            &element.low, &element.high);
	return element;
}

void copy_expect_rows(const struct copy *copy, const void *source, int64_t first, int64_t n_rows)
{
	int64_t row_bytes = copy->n_columns * dtype_size(copy->dst_dtype);
	struct launch launches[LAUNCH_MAX_COUNT];
	struct layout layout = source_layout(copy);
	const char *kernel;
	void *result;

	choose_launches(copy, launches);
	kernel = names[launches[0].kernel];
	context_finish(kernel);
	result = download(copy->dst + (uint64_t)(first * row_bytes), (size_t)(n_rows * row_bytes));

	for (int64_t i = 0; i < n_rows * copy->n_columns; i++) {
		int64_t row = first + i / copy->n_columns;
		int64_t column = i % copy->n_columns;
		int64_t at = layout.offset + row * layout.strides[0] + column * layout.strides[1];
		struct element input = element_at(source, copy->src_dtype, at);
		struct element wanted = convert(copy->dst_dtype, copy->src_dtype, input);
		struct element found = element_at(result, copy->dst_dtype, i);

		if (found.low != wanted.low || found.high != wanted.high)
			fail("%s made %#" PRIx64 " of %#" PRIx64 ", not %#" PRIx64 ", at [%" PRId64
			     ",%" PRId64 "] of %s",
			     kernel, found.low, input.low, wanted.low, row, column,
			     layout_text(&layout).chars);
	}
	free(result);
}
