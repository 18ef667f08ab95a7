/* The rig's short forms for tensors. Each fails the test if it cannot do its job. */
#include <dlfcn.h>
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

static tcopy_array array_like(const tcopy_tensor_info *info, const void *values)
{
	return (tcopy_array){ .size = sizeof(tcopy_array),
		              .data = (void *)values,
		              .dtype = info->dtype,
		              .rank = info->rank,
		              .shape = info->shape };
}

void rig_write(tcopy_client *client, tcopy_tensor tensor, const void *values)
{
	tcopy_tensor_info info = rig_describe(client, tensor);
	tcopy_array array = array_like(&info, values);

	ck_assert_ok(tcopy_write(client, tensor, &array, NULL));
}

void rig_read(tcopy_client *client, tcopy_tensor tensor, void *values)
{
	tcopy_tensor_info info = rig_describe(client, tensor);
	tcopy_array array = array_like(&info, values);

	ck_assert_ok(tcopy_read(client, &array, tensor, NULL));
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

bool rig_driver_is_loaded(void)
{
	return dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL;
}

void *rig_cuda_symbol(const char *name)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	void *symbol = driver ? dlsym(driver, name) : NULL;

	ck_assert_msg(symbol, "no %s: %s", name, dlerror());
	return symbol;
}

/* Integers and pointers travel in registers, so one prototype serves all these functions. */
static int call_driver(const char *function, uintptr_t a, uintptr_t b, uintptr_t c)
{
	return ((int (*)(uintptr_t, uintptr_t, uintptr_t))rig_cuda_symbol(function))(a, b, c);
}

int rig_cuda(const char *function, uintptr_t a, uintptr_t b, uintptr_t c)
{
	static void *context;

	if (!context) {
		ck_assert_int_eq(call_driver("cuInit", 0, 0, 0), 0);
		ck_assert_int_eq(call_driver("cuDevicePrimaryCtxRetain", (uintptr_t)&context, 0, 0),
		                 0);
	}
	ck_assert_int_eq(call_driver("cuCtxSetCurrent", (uintptr_t)context, 0, 0), 0);
	return call_driver(function, a, b, c);
}

void rig_peek(const void *mapped, void *bytes, size_t n_bytes)
{
	if (rig.on_gpu)
		ck_assert_int_eq(
			rig_cuda("cuMemcpyDtoH_v2", (uintptr_t)bytes, (uintptr_t)mapped, n_bytes),
			0);
	else
		memcpy(bytes, mapped, n_bytes);
}

void rig_poke(void *mapped, const void *bytes, size_t n_bytes)
{
	if (!rig.on_gpu) {
		memcpy(mapped, bytes, n_bytes);
		return;
	}
	ck_assert_int_eq(rig_cuda("cuMemcpyHtoD_v2", (uintptr_t)mapped, (uintptr_t)bytes, n_bytes),
	                 0);
	ck_assert_int_eq(rig_cuda("cuCtxSynchronize", 0, 0, 0), 0);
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
