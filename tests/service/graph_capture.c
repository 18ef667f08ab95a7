/*
 * A CUDA graph on tcopy's memory, captured as PyTorch does it: globally, on a non-blocking stream.
 */
#include <pthread.h>

#include "tests/service/rig.h"

#define CAPTURE_MODE_GLOBAL 0
#define CAPTURE_STATUS_ACTIVE 1
/* Too large to share a segment, so that a dropped mapping is the last of its import. */
#define DROPPED_BYTES (16 * MIB)

#define ck_assert_cuda(function, a, b, c) \
	ck_assert_int_eq(rig_cuda(function, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c)), 0)

static tcopy_mapping *map(tcopy_tensor tensor)
{
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	return mapping;
}

static void queue_copy(void *stream, float *dst, const float *src, size_t count)
{
	int (*copy)(void *, const void *, size_t, void *) = rig_cuda_symbol("cuMemcpyDtoDAsync_v2");

	ck_assert_int_eq(copy(dst, src, count * sizeof(float), stream), 0);
}

static void check_still_capturing(void *stream, const char *after)
{
	int status = 0;

	ck_assert_cuda("cuStreamIsCapturing", stream, &status, 0);
	ck_assert_msg(status == CAPTURE_STATUS_ACTIVE, "%s invalidated the capture", after);
}

static void *unmap(void *mapping)
{
	tcopy_unmap(mapping);
	return NULL;
}

/* The graph swaps the halves of four floats. The mappings are dropped between its two copies. */
static void *capture_swap(void *stream, float *dst, const float *src, tcopy_mapping *dropped[2])
{
	void *graph = NULL, *executable = NULL;
	pthread_t thread;

	ck_assert_cuda("cuStreamBeginCapture_v2", stream, CAPTURE_MODE_GLOBAL, 0);
	queue_copy(stream, dst, src + 2, 2);

	tcopy_unmap(dropped[0]);
	check_still_capturing(stream, "an unmap in the capturing thread");
	ck_assert_int_eq(pthread_create(&thread, NULL, unmap, dropped[1]), 0);
	ck_assert_int_eq(pthread_join(thread, NULL), 0);
	check_still_capturing(stream, "an unmap in another thread");

	queue_copy(stream, dst + 2, src, 2);
	ck_assert_cuda("cuStreamEndCapture", stream, &graph, 0);
	ck_assert_cuda("cuGraphInstantiateWithFlags", &executable, graph, 0);
	ck_assert_cuda("cuGraphDestroy", graph, 0, 0);
	return executable;
}

static void replay(void *executable, void *stream)
{
	ck_assert_cuda("cuGraphLaunch", executable, stream, 0);
	ck_assert_cuda("cuStreamSynchronize", stream, 0, 0);
}

/* Each is all that holds its tensor, and has work queued on it that nobody has waited for. */
static void map_to_drop(void *stream, tcopy_mapping *dropped[2])
{
	for (int i = 0; i < 2; i++) {
		tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(DROPPED_BYTES));

		dropped[i] = map(tensor);
		ck_assert_ok(tcopy_delete(rig.client, tensor));
	}
	for (int i = 0; i < 2; i++)
		rig_stream_fill(stream, tcopy_mapping_data(dropped[i]), 7, DROPPED_BYTES);
}

GPU_TEST(a_capture_survives_dropped_mappings_and_its_graph_replays_on_shared_weights)
{
	tcopy_tensor weights = rig_count_on(rig.device, 4);
	tcopy_tensor result = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(4));
	void *stream = rig_stream_new(), *busy_stream = rig_stream_new();
	tcopy_mapping *input, *output, *dropped[2];
	tcopy_tensor read_only;
	int64_t n_bytes_kept;
	void *executable;

	rig_publish(rig.client, "weights", weights);
	read_only = rig_open(rig.client, "weights", false);
	ck_assert(!rig_describe(rig.client, read_only).writable);
	input = map(read_only);
	output = map(result);
	n_bytes_kept = rig_bytes_used();
	map_to_drop(busy_stream, dropped);

	executable = capture_swap(stream, tcopy_mapping_data(output), tcopy_mapping_data(input),
	                          dropped);
	ck_assert_floats(result, 0, 0, 0, 0);
	ck_assert_soon(rig_bytes_used() == n_bytes_kept);
	ck_assert_cuda("cuStreamSynchronize", busy_stream, 0, 0);

	replay(executable, stream);
	ck_assert_floats(result, 2, 3, 0, 1);
	rig_write(rig.client, weights, (float[]){ 5, 6, 7, 8 });
	replay(executable, stream);
	ck_assert_floats(result, 7, 8, 5, 6);

	ck_assert_cuda("cuGraphExecDestroy", executable, 0, 0);
	tcopy_unmap(input);
	tcopy_unmap(output);
	rig_stream_free(stream);
	rig_stream_free(busy_stream);
}
