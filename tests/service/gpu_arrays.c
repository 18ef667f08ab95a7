/* The caller's own GPU memory as a side of a copy. */
#include "tests/service/rig.h"

#define ATTACH_GLOBAL 1

TEST_LOOP(a_reversed_gpu_array_is_written_and_read, rig_has_gpu() ? 2 : 0)
{
	tcopy_tensor tensor = rig_create_on(rig.client, SOURCE_DEVICE(_i), TCOPY_FLOAT32, SHAPE(3),
	                                    NULL);
	int16_t *memory = rig_gpu_memory_new((int16_t[]){ 1, 2, 3, 4, 5 }, 10);
	tcopy_array array = rig_array(memory + 4, TCOPY_INT16, SHAPE(3));
	int16_t values[5];

	array.device = "cuda:0";
	array.strides = LIST(-2);
	ck_assert_ok(tcopy_write(rig.client, tensor, &array, NULL));
	ck_assert_floats(tensor, 5, 3, 1);

	array.strides = LIST(-1);
	ck_assert_ok(tcopy_read(rig.client, &array, tensor, NULL));
	rig_peek(memory, values, sizeof(values));
	ck_assert_bytes(values, ((int16_t[]){ 1, 2, 1, 3, 5 }), sizeof(values));
	rig_gpu_memory_free(memory);
}

GPU_TEST(a_pointer_that_is_not_on_the_stated_device_is_refused)
{
	float values[] = { 7, 8 };
	void *memory = rig_gpu_memory_new(values, sizeof(values));
	tcopy_tensor tensor = rig_count_on(rig.device, 2);
	const struct {
		void *data;
		const char *device;
	} claims[] = { { values, rig.device },
		       { memory, "cpu" },
		       { memory, NULL },
		       { memory, rig.second_gpu } };

	for (size_t i = 0; i < ARRAY_SIZE(claims) - !rig.second_gpu[0]; i++) {
		tcopy_array array = rig_array(claims[i].data, TCOPY_FLOAT32, SHAPE(2));

		array.device = claims[i].device;
		ck_assert_refused(tcopy_write(rig.client, tensor, &array, NULL),
		                  TCOPY_ERROR_INVALID_ARGUMENT, "");
		ck_assert_refused(tcopy_read(rig.client, &array, tensor, NULL),
		                  TCOPY_ERROR_INVALID_ARGUMENT, "");
	}
	ck_assert_floats(tensor, 0, 1);
	rig_gpu_memory_free(memory);
}

/* Not on hardware, where the GPU bundle promises to allocate no managed memory. */
STANDIN_TEST(managed_memory_copies_and_cannot_be_adopted)
{
	tcopy_tensor tensor = rig_count_on(rig.device, 3);
	tcopy_tensor copy = rig_create_on(rig.client, "cpu", TCOPY_FLOAT32, SHAPE(3), NULL);
	tcopy_array array = rig_array(NULL, TCOPY_INT32, SHAPE(3));
	tcopy_fence *returned;

	ck_assert_int_eq(rig_cuda("cuMemAllocManaged", (uintptr_t)&array.data, 12, ATTACH_GLOBAL),
	                 0);
	array.device = rig.device;
	ck_assert_ok(tcopy_read(rig.client, &array, tensor, NULL));
	ck_assert_ok(tcopy_write(rig.client, copy, &array, NULL));
	ck_assert_floats(copy, 0, 1, 2);

	ck_assert_refused(tcopy_adopt(rig.client, &array, NULL, &tensor, &returned),
	                  TCOPY_ERROR_UNSUPPORTED, "managed");
	ck_assert_contains(tcopy_last_error(), "put");
	rig_gpu_memory_free(array.data);
}

GPU_TEST(an_address_is_located_by_the_driver)
{
	void *memory = rig_gpu_memory_new("abcd", 4);
	char name[TCOPY_DEVICE_NAME_SIZE];

	ck_assert_ok(tcopy_locate((char *)memory + 3, name));
	ck_assert_str_eq(name, "cuda:0");
	ck_assert_ok(tcopy_locate(name, name));
	ck_assert_str_eq(name, "cpu");
	rig_gpu_memory_free(memory);
}

GPU_TEST(waiting_for_a_stream_finishes_its_work)
{
	void *memory = rig_gpu_memory_new("abcd", 4);
	void *stream = rig_stream_new();
	char found[4];

	rig_stream_fill(stream, memory, 'x', 4);
	ck_assert_ok(tcopy_stream_wait(rig.client, rig.device, stream));
	rig_peek(memory, found, 4);
	ck_assert_bytes(found, "xxxx", 4);
	ck_assert_refused(tcopy_stream_wait(rig.client, "cpu", TCOPY_STREAM_LEGACY),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "belongs to a GPU");
	rig_stream_free(stream);
	rig_gpu_memory_free(memory);
}
