/* Read-only host tensors that are mapped for libraries which may write to them. */
#include "tests/service/rig.h"

#define COUNT 4096

static float *map_one(tcopy_tensor tensor, tcopy_mapping **mapping)
{
	ck_assert_ok(tcopy_map_copy_on_write(rig.client, &tensor, 1, mapping));
	return tcopy_mapping_data(*mapping);
}

static uint64_t storage_of_put(const float *data, int64_t count)
{
	tcopy_array array = rig_array(data, TCOPY_FLOAT32, 1, &count);
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_put(rig.client, &(tcopy_operand){ .array = &array }, 1, NULL, &tensor));
	return rig_describe(rig.client, tensor).storage_id;
}

TEST_LOOP(a_write_stays_in_its_mapping_and_the_other_pages_follow_the_tensor, rig_has_gpu() ? 0 : 2)
{
	int64_t count = _i ? 3 * MIB : COUNT;
	tcopy_mapping *before, *written, *after;
	tcopy_tensor owners, tensor;
	float *early, *data;

	rig_count_on("cpu", 3);
	owners = rig_count_on("cpu", count);
	rig_publish(rig.client, "a", owners);
	tensor = rig_open(rig.client, "a", false);
	early = map_one(tensor, &before);
	data = map_one(tensor, &written);
	data[1] = -1;

	ck_assert(early[1] == 1 && map_one(tensor, &after)[1] == 1 && data[1] == -1 &&
	          data[2] == 2);
	ck_assert_floats(rig_view(rig.client, tensor, SHAPE(1), NULL, 1), 1);
	rig_write(rig.client, rig_view(rig.client, owners, SHAPE(1), NULL, count - 1),
	          &(float){ 7 });
	ck_assert(data[count - 1] == 7);
	tcopy_unmap(before);
	tcopy_unmap(written);
	tcopy_unmap(after);
}

HOST_TEST(the_tensors_of_one_call_stay_tied_and_share_a_mapping)
{
	static tcopy_mapping *mappings[1000];
	static tcopy_tensor tensors[1000];
	tcopy_tensor writable = rig_count_on("cpu", COUNT);
	int n_before;

	rig_publish(rig.client, "a", writable);
	tensors[0] = rig_open(rig.client, "a", false);
	for (size_t i = 1; i < ARRAY_SIZE(tensors) - 2; i++)
		tensors[i] = rig_view(rig.client, tensors[0], SHAPE(1), NULL, (int64_t)i);
	tensors[998] = rig_view(rig.client, tensors[0], SHAPE(0), NULL, 0);
	tensors[999] = writable;
	n_before = rig_count_mappings(getpid(), "rw-p");
	ck_assert_ok(tcopy_map_copy_on_write(rig.client, tensors, 1000, mappings));
	ck_assert_int_le(rig_count_mappings(getpid(), "rw-p"), n_before + 10);

	*(float *)tcopy_mapping_data(mappings[5]) = -5;
	ck_assert(((float *)tcopy_mapping_data(mappings[0]))[5] == -5);
	ck_assert(((float *)tcopy_mapping_data(mappings[999]))[5] == 5);
	ck_assert_ptr_null(tcopy_mapping_data(mappings[998]));
	for (size_t i = 0; i < ARRAY_SIZE(mappings); i++)
		tcopy_unmap(mappings[i]);

	tensors[999].id = 1;
	ck_assert_refused(tcopy_map_copy_on_write(rig.client, tensors, 1000, mappings),
	                  TCOPY_ERROR_NOT_FOUND, "unknown tensor");
}

HOST_TEST(an_array_is_its_tensor_only_where_it_has_not_been_written)
{
	char token[TCOPY_TOKEN_SIZE], socket[TCOPY_SOCKET_SIZE];
	tcopy_array array = rig_array(NULL, TCOPY_FLOAT32, SHAPE(COUNT));
	tcopy_tensor tensor, attached;
	tcopy_mapping *mapping;
	uint64_t storage;
	float *data;

	rig_publish(rig.client, "a", rig_count_on("cpu", COUNT));
	tensor = rig_open(rig.client, "a", false);
	storage = rig_describe(rig.client, tensor).storage_id;
	array.data = data = map_one(tensor, &mapping);
	ck_assert(data[9] == 9);
	ck_assert_uint_eq(storage_of_put(data, COUNT), storage);
	ck_assert_ok(tcopy_share_array(&array, NULL, token, socket));
	ck_assert_str_eq(socket, rig.socket);
	ck_assert_ok(tcopy_attach(rig.client, token, &attached));
	ck_assert_uint_eq(rig_describe(rig.client, attached).storage_id, storage);

	data[COUNT - 1] = -1;
	ck_assert_uint_ne(storage_of_put(data, COUNT), storage);
	ck_assert_refused(tcopy_share_array(&array, NULL, token, socket), TCOPY_ERROR_CONFLICT,
	                  "differ");
	array.data = &(float){ 0 };
	ck_assert_refused(tcopy_share_array(&array, NULL, token, socket), TCOPY_ERROR_NOT_FOUND,
	                  "no mapping");
	tcopy_unmap(mapping);
}
