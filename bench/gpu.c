/*
 * GPU copies and requests through the daemon, beside the driver calls that cudaMemcpy and
 * cudaMalloc make. It prints "figure CASE.CONTENDER VALUE UNIT". Each figure is a median of
 * wall-clock times that include waiting for the GPU, and each result of tcopy's is checked. With
 * the argument "tiers" it measures a name's way to the host and back instead.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tcopy.h>

#include "bench/gpu_support.h"
#include "src/tensor/scalar.h"

#define MAX_SIDE 16384 /* 1 GiB of float32 */
#define N_FRESH 5
#define N_INPUTS 1000
#define INPUT_BYTES 64

static tcopy_client *client;
static int64_t side = MAX_SIDE;

static tcopy_tensor create(const char *device, tcopy_dtype dtype, int64_t n_rows, int64_t n_columns)
{
	tcopy_create_options options = { .size = sizeof(options), .device = device };
	tcopy_tensor tensor;

	check(tcopy_create(client, dtype, 2, (int64_t[]){ n_rows, n_columns }, &options, &tensor));
	return tensor;
}

static uint32_t value_at(int64_t row, int64_t column)
{
	return 0x3f000000 + (uint32_t)(row * side + column) * 2654435761U / 256;
}

/* Checks a diagonal that ends in the last row, and not in the last column. */
static void verify(const char *name, tcopy_tensor tensor, tcopy_dtype dtype, bool transposed)
{
	int64_t count = side - 1;
	uint32_t *found = calloc(count, sizeof(*found));
	tcopy_reinterpret_options options = { .size = sizeof(options),
		                              .strides = &(int64_t){ side + 1 },
		                              .offset = side,
		                              .dtype = dtype };
	tcopy_array array = { .size = sizeof(array),
		              .data = found,
		              .dtype = TCOPY_FLOAT32,
		              .rank = 1,
		              .shape = &count };

	check(tcopy_reinterpret(client, tensor, 1, &count, &options, &tensor));
	check(tcopy_read(client, &array, tensor, NULL));
	check(tcopy_delete(client, tensor));
	for (int64_t i = 0; i < count; i++) {
		uint32_t expected = transposed ? value_at(i, i + 1) : value_at(i + 1, i);

		expected = scalar_to_float32(scalar_type_of((enum dtype)dtype, false, false),
		                             scalar_from_float32((enum dtype)dtype, expected));
		if (found[i] != expected)
			errx(EXIT_FAILURE, "%s gave a wrong value in row %ld", name, (long)i + 1);
	}
	free(found);
}

static void measure_within(const char *name, tcopy_tensor source, tcopy_dtype dtype,
                           bool transposed)
{
	tcopy_reinterpret_options options = { .size = sizeof(options),
		                              .strides = (int64_t[]){ 1, side } };
	tcopy_tensor result = create("cuda", dtype, side, side);

	if (transposed)
		check(tcopy_reinterpret(client, source, 2, (int64_t[]){ side, side }, &options,
		                        &source));
	MEASURE(name, side * side * (int64_t)(4 + tcopy_dtype_size(dtype)),
	        check(tcopy_copy(client, result, source, NULL)));
	verify(name, result, dtype, transposed);
	check(tcopy_delete(client, result));
}

static void measure_pinned(tcopy_tensor source)
{
	tcopy_create_options options = { .size = sizeof(options), .pinned = true };
	tcopy_tensor result = create("cuda", TCOPY_FLOAT32, side, side);
	int64_t n_bytes = side * side * 4;
	tcopy_tensor pinned;

	check(tcopy_create(client, TCOPY_FLOAT32, 2, (int64_t[]){ side, side }, &options, &pinned));
	MEASURE("from-gpu-pinned.tcopy", n_bytes, check(tcopy_copy(client, pinned, source, NULL)));
	MEASURE("to-gpu-pinned.tcopy", n_bytes, check(tcopy_copy(client, result, pinned, NULL)));
	verify("the round trip through a pinned tensor", result, TCOPY_FLOAT32, false);
	check(tcopy_delete(client, pinned));
	check(tcopy_delete(client, result));
}

static void measure_tcopy_copies(void)
{
	const int64_t shape[] = { side, side };
	int64_t n_bytes = side * side * 4;
	uint32_t *values = malloc(n_bytes);
	tcopy_array array = { .size = sizeof(array),
		              .data = values,
		              .dtype = TCOPY_FLOAT32,
		              .rank = 2,
		              .shape = shape };
	tcopy_tensor gpu = create("cuda", TCOPY_FLOAT32, side, side);
	tcopy_tensor host = create("cpu", TCOPY_FLOAT32, side, side);

	for (int64_t i = 0; i < side * side; i++)
		values[i] = value_at(0, i);
	MEASURE("to-gpu-private.tcopy", n_bytes, check(tcopy_write(client, gpu, &array, NULL)));
	MEASURE("from-gpu.tcopy", n_bytes, check(tcopy_copy(client, host, gpu, NULL)));
	check(tcopy_delete(client, gpu));
	gpu = create("cuda", TCOPY_FLOAT32, side, side);
	MEASURE("to-gpu.tcopy", n_bytes, check(tcopy_copy(client, gpu, host, NULL)));
	memset(values, 0, n_bytes);
	MEASURE("from-gpu-private.tcopy", n_bytes, check(tcopy_read(client, &array, gpu, NULL)));
	for (int64_t i = 0; i < side * side; i++)
		if (values[i] != value_at(0, i))
			errx(EXIT_FAILURE, "element %ld changed on its way to the GPU and back",
			     (long)i);
	free(values);
	check(tcopy_delete(client, host));

	measure_pinned(gpu);
	measure_within("dense.tcopy", gpu, TCOPY_FLOAT32, false);
	measure_within("transpose.tcopy", gpu, TCOPY_FLOAT32, true);
	measure_within("to-bfloat16.tcopy", gpu, TCOPY_BFLOAT16, false);
	measure_within("to-float8.tcopy", gpu, TCOPY_FLOAT8_E4M3FN, false);
	measure_within("transpose-to-bfloat16.tcopy", gpu, TCOPY_BFLOAT16, true);
	check(tcopy_delete_all(client));
}

/* Nothing is deleted until the end, and no cached segment has this size, so each is new. */
static void measure_new_segments(void)
{
	struct samples creates = { 0 };
	struct samples imports = { 0 };

	for (int i = 0; i < N_FRESH; i++) {
		tcopy_mapping *mapping;
		tcopy_tensor tensor;

		creates.start_ns = now_ns();
		tensor = create("cuda", TCOPY_UINT8, 20, MIB);
		samples_add(&creates);
		imports.start_ns = now_ns();
		check(tcopy_map(client, tensor, &mapping));
		samples_add(&imports);
		tcopy_unmap(mapping);
	}
	samples_print(&creates, "create-new-20MiB.tcopy", 0);
	samples_print(&imports, "import-20MiB.tcopy", 0);
	check(tcopy_delete_all(client));
}

static void measure_requests(void)
{
	tcopy_tensor first = create("cuda", TCOPY_UINT8, 4, KIB);
	tcopy_tensor second = create("cuda", TCOPY_UINT8, 4, KIB);

	MEASURE("copy-4KiB.tcopy", 0, check(tcopy_copy(client, first, second, NULL)));
	MEASURE("create-4KiB.tcopy", 0,
	        check(tcopy_delete(client, create("cuda", TCOPY_UINT8, 4, KIB))));
	check(tcopy_delete_all(client));
}

/* Dropping the last run's tensors is part of each run, as it is for PyTorch. */
static void put_again(const tcopy_operand *inputs, tcopy_tensor *tensors)
{
	tcopy_put_options options = { .size = sizeof(options), .device = "cuda" };

	for (int i = 0; i < N_INPUTS && tensors[i].id; i++)
		check(tcopy_delete(client, tensors[i]));
	check(tcopy_put(client, inputs, N_INPUTS, &options, tensors));
}

static void measure_put(void)
{
	static const int64_t count = INPUT_BYTES / sizeof(int32_t);
	static int32_t values[N_INPUTS][INPUT_BYTES / sizeof(int32_t)];
	static tcopy_array arrays[N_INPUTS];
	static tcopy_operand inputs[N_INPUTS];
	static tcopy_tensor tensors[N_INPUTS];

	for (int i = 0; i < N_INPUTS; i++) {
		values[i][count - 1] = i + 1;
		arrays[i] = (tcopy_array){ .size = sizeof(tcopy_array),
			                   .data = values[i],
			                   .dtype = TCOPY_INT32,
			                   .rank = 1,
			                   .shape = &count };
		inputs[i].array = &arrays[i];
	}
	MEASURE("put-1000x64B.tcopy", 0, put_again(inputs, tensors));

	memset(values, 0, sizeof(values));
	for (int i = 0; i < N_INPUTS; i++) {
		check(tcopy_read(client, &arrays[i], tensors[i], NULL));
		if (values[i][count - 1] != i + 1)
			errx(EXIT_FAILURE, "input %d of a put changed on its way to the GPU", i);
	}
	check(tcopy_delete_all(client));
}

static void wait_for(CUresult queued)
{
	check_cuda("a copy", queued);
	CUDA(cuStreamSynchronize, NULL);
}

static void measure_cuda_allocations(void)
{
	struct samples samples = { 0 };
	CUdeviceptr blocks[N_FRESH];

	for (int i = 0; i < N_FRESH; i++) {
		samples.start_ns = now_ns();
		CUDA(cuMemAlloc, &blocks[i], 20 * MIB);
		wait_for(driver.cuMemsetD8Async(blocks[i], 0, 20 * MIB, NULL));
		samples_add(&samples);
	}
	samples_print(&samples, "create-new-20MiB.CUDA", 0);
	for (int i = 0; i < N_FRESH; i++)
		CUDA(cuMemFree, blocks[i]);
}

static void measure_cuda_copies(void)
{
	int64_t n_bytes = side * side * 4;
	void *pageable = malloc(n_bytes);
	CUdeviceptr first;
	CUdeviceptr second;
	void *pinned;

	CUDA(cuMemAlloc, &first, n_bytes);
	CUDA(cuMemAlloc, &second, n_bytes);
	CUDA(cuMemHostAlloc, &pinned, n_bytes, 0);
	MEASURE("dense.CUDA", 2 * n_bytes,
	        wait_for(driver.cuMemcpyDtoDAsync(first, second, n_bytes, NULL)));
	MEASURE("copy-4KiB.CUDA", 0,
	        wait_for(driver.cuMemcpyDtoDAsync(first, second, 4 * KIB, NULL)));
	MEASURE("from-gpu-pinned.CUDA", n_bytes,
	        wait_for(driver.cuMemcpyDtoHAsync(pinned, first, n_bytes, NULL)));
	MEASURE("to-gpu-pinned.CUDA", n_bytes,
	        wait_for(driver.cuMemcpyHtoDAsync(first, pinned, n_bytes, NULL)));
	MEASURE("from-gpu-private.CUDA", n_bytes,
	        wait_for(driver.cuMemcpyDtoHAsync(pageable, first, n_bytes, NULL)));
	MEASURE("to-gpu-private.CUDA", n_bytes,
	        wait_for(driver.cuMemcpyHtoDAsync(first, pageable, n_bytes, NULL)));
	CUDA(cuMemFreeHost, pinned);
	CUDA(cuMemFree, second);
	CUDA(cuMemFree, first);
	free(pageable);
}

static void measure_pinned_cuda(const char *name, int64_t n_bytes)
{
	CUdeviceptr gpu;
	void *pinned;

	CUDA(cuMemAlloc, &gpu, n_bytes);
	CUDA(cuMemHostAlloc, &pinned, n_bytes, 0);
	MEASURE(name, n_bytes, wait_for(driver.cuMemcpyHtoDAsync(gpu, pinned, n_bytes, NULL)));
	CUDA(cuMemFreeHost, pinned);
	CUDA(cuMemFree, gpu);
}

static void publish_values(const char *name)
{
	tcopy_entry entry = { TCOPY_LONE_KEY, create("cuda", TCOPY_FLOAT32, side, side) };
	const int64_t shape[] = { side, side };
	uint32_t *values = malloc(side * side * 4);
	tcopy_array array = { .size = sizeof(array),
		              .data = values,
		              .dtype = TCOPY_FLOAT32,
		              .rank = 2,
		              .shape = shape };

	for (int64_t i = 0; i < side * side; i++)
		values[i] = value_at(0, i);
	check(tcopy_write(client, entry.tensor, &array, NULL));
	check(tcopy_publish(client, name, &entry, 1, NULL, NULL));
	check(tcopy_delete_all(client));
	free(values);
}

/* Each run is a whole move, with its allocation, and the first counts like the rest. */
static void measure_tiers(void)
{
	static const char name[] = "gpu-bench";
	tcopy_evict_options to_host = { .size = sizeof(to_host), .to = "cpu" };
	int64_t n_bytes = side * side * 4;
	struct samples evictions = { 0 };
	struct samples opens = { 0 };

	measure_pinned_cuda("open-from-host.CUDA", n_bytes);
	publish_values(name);
	for (int i = 0; i < N_FRESH; i++) {
		tcopy_bundle *bundle;
		tcopy_tensor tensor;

		evictions.start_ns = now_ns();
		check(tcopy_evict(client, name, &to_host));
		samples_add(&evictions);
		opens.start_ns = now_ns();
		check(tcopy_open(client, name, NULL, &bundle));
		samples_add(&opens);
		check(tcopy_bundle_find(bundle, NULL, &tensor));
		verify("the way back from the host", tensor, TCOPY_FLOAT32, false);
		tcopy_bundle_close(bundle);
		check(tcopy_delete_all(client));
	}
	samples_print(&opens, "open-from-host.tcopy", n_bytes);
	samples_print(&evictions, "evict-to-host.tcopy", n_bytes);
	check(tcopy_unpublish(client, name));
}

int main(int argc, char **argv)
{
	size_t n_total;
	size_t n_free;

	if (argc > 2 || (argc == 2 && strcmp(argv[1], "tiers") != 0))
		errx(2, "usage: gpu-bench [tiers]");
	setvbuf(stdout, NULL, _IOLBF, 0);
	check(tcopy_connect(NULL, &client));
	start_cuda();
	CUDA(cuMemGetInfo, &n_free, &n_total);
	while (side > 256 && side * side * 4 > (int64_t)n_free / 16)
		side /= 2;

	if (argc == 2) {
		measure_tiers();
	} else {
		measure_new_segments();
		measure_cuda_allocations();
		measure_requests();
		measure_put();
		measure_cuda_copies();
		measure_tcopy_copies();
	}
	tcopy_disconnect(client);
	printf("copies of %s, with every result checked\n", text_size(side * side * 4).chars);
	return EXIT_SUCCESS;
}
