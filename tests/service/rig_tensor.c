/* The rig's short forms for tensors. Each fails the test if it cannot do its job. */
#include <stdlib.h>

#include "tests/service/rig.h"

tcopy_tensor rig_create_on(tcopy_client *client, const char *device, tcopy_dtype dtype, int rank,
                           const int64_t *shape, const int64_t *strides)
{
	tcopy_create_options options = { .size = sizeof(options),
		                         .device = device,
		                         .strides = strides };
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_create(client, dtype, rank, shape, &options, &tensor));
	return tensor;
}

tcopy_tensor rig_create(tcopy_client *client, tcopy_dtype dtype, int rank, const int64_t *shape)
{
	return rig_create_on(client, rig.device, dtype, rank, shape, NULL);
}

void rig_create_tiny(int64_t n_bytes)
{
	tcopy_create_options options = { .size = sizeof(options),
		                         .device = rig.device,
		                         .uninitialised = true };
	tcopy_status status = TCOPY_OK;
	tcopy_tensor tensor;

	for (; status == TCOPY_OK && n_bytes > 0; n_bytes -= 256)
		status = tcopy_create(rig.client, TCOPY_UINT8, SHAPE(256), &options, &tensor);
	ck_assert_ok(status);
}

tcopy_tensor rig_create_pinned(tcopy_dtype dtype, int rank, const int64_t *shape)
{
	tcopy_create_options options = { .size = sizeof(options), .pinned = true };
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_create(rig.client, dtype, rank, shape, &options, &tensor));
	return tensor;
}

tcopy_tensor rig_view(tcopy_client *client, tcopy_tensor base, int rank, const int64_t *shape,
                      const int64_t *strides, int64_t offset)
{
	tcopy_reinterpret_options options = { .size = sizeof(options),
		                              .strides = strides,
		                              .offset = offset };
	tcopy_tensor view;

	ck_assert_ok(tcopy_reinterpret(client, base, rank, shape, &options, &view));
	return view;
}

tcopy_tensor_info rig_describe(tcopy_client *client, tcopy_tensor tensor)
{
	tcopy_tensor_info info = { .size = sizeof(info) };

	ck_assert_ok(tcopy_describe(client, tensor, &info));
	return info;
}

tcopy_array rig_array(const void *data, tcopy_dtype dtype, int rank, const int64_t *shape)
{
	return (tcopy_array){ .size = sizeof(tcopy_array),
		              .data = (void *)data,
		              .dtype = dtype,
		              .rank = rank,
		              .shape = shape };
}

void rig_write(tcopy_client *client, tcopy_tensor tensor, const void *values)
{
	tcopy_tensor_info info = rig_describe(client, tensor);
	tcopy_array array = rig_array(values, info.dtype, info.rank, info.shape);

	ck_assert_ok(tcopy_write(client, tensor, &array, NULL));
}

void rig_read(tcopy_client *client, tcopy_tensor tensor, void *values)
{
	tcopy_tensor_info info = rig_describe(client, tensor);
	tcopy_array array = rig_array(values, info.dtype, info.rank, info.shape);

	ck_assert_ok(tcopy_read(client, &array, tensor, NULL));
}

tcopy_tensor rig_count_on(const char *device, int64_t count)
{
	tcopy_tensor tensor = rig_create_on(rig.client, device, TCOPY_FLOAT32, 1, &count, NULL);
	float *values = malloc(count * sizeof(*values));

	for (int64_t i = 0; i < count; i++)
		values[i] = (float)i;
	rig_write(rig.client, tensor, values);
	free(values);
	return tensor;
}

tcopy_fence *rig_copy_async(tcopy_pair pair, void *stream)
{
	tcopy_copy_options options = { .size = sizeof(options), .stream = stream };
	tcopy_fence *fence;

	ck_assert_ok(tcopy_copy_async(rig.client, &pair, 1, &options, &fence));
	return fence;
}

tcopy_status rig_copy_in_daemon(tcopy_tensor destination, tcopy_tensor source)
{
	tcopy_pair pair = { .destination.tensor = destination, .source.tensor = source };
	tcopy_fence *fence = NULL;
	tcopy_status status = tcopy_copy_async(rig.client, &pair, 1, NULL, &fence);

	if (status == TCOPY_OK)
		status = tcopy_fence_wait(fence, TCOPY_FOREVER);
	tcopy_fence_free(fence);
	return status;
}

void rig_finish(tcopy_fence *fence)
{
	ck_assert_ok(tcopy_fence_wait(fence, TCOPY_FOREVER));
	tcopy_fence_free(fence);
}

void rig_publish(tcopy_client *client, const char *name, tcopy_tensor tensor)
{
	tcopy_entry entry = { TCOPY_LONE_KEY, tensor };

	ck_assert_ok(tcopy_publish(client, name, &entry, 1, NULL, NULL));
}

tcopy_tensor rig_open(tcopy_client *client, const char *name, bool writable)
{
	tcopy_open_options options = { .size = sizeof(options), .writable = writable };
	tcopy_tensor_info info;
	tcopy_bundle *bundle;
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_open(client, name, &options, &bundle));
	ck_assert_ok(tcopy_bundle_find(bundle, NULL, &tensor));
	info = rig_describe(client, tensor);
	tensor = rig_view(client, tensor, info.rank, info.shape, info.strides, 0);
	tcopy_bundle_close(bundle);
	return tensor;
}

void rig_check_mapped(tcopy_client *client, tcopy_tensor tensor, const void *expected,
                      size_t n_bytes)
{
	void *found = malloc(n_bytes);
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(client, tensor, &mapping));
	rig_peek(tcopy_mapping_data(mapping), found, n_bytes);
	ck_assert_bytes(found, expected, n_bytes);
	tcopy_unmap(mapping);
	free(found);
}
