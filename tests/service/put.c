/* Putting: new handles for many inputs, copied only where that is needed. */
#include <stdlib.h>
#include <sys/resource.h>

#include "tests/service/rig.h"

static tcopy_put_options on(const char *device)
{
	return (tcopy_put_options){ .size = sizeof(tcopy_put_options), .device = device };
}

static tcopy_tensor put_one(tcopy_operand input, tcopy_put_options options)
{
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_put(rig.client, &input, 1, &options, &tensor));
	return tensor;
}

static bool is_shared(tcopy_tensor input, tcopy_put_options options)
{
	tcopy_tensor tensor = put_one((tcopy_operand){ .tensor = input }, options);
	bool shared = rig_describe(rig.client, tensor).storage_id ==
	              rig_describe(rig.client, input).storage_id;

	ck_assert_uint_ne(tensor.id, input.id);
	ck_assert_ok(tcopy_delete(rig.client, tensor));
	return shared;
}

TEST(a_reversed_array_is_put_in_row_major_order)
{
	const float values[] = { 1, 2, 3 };
	tcopy_array array = rig_array(values + 2, TCOPY_FLOAT32, SHAPE(3));
	tcopy_tensor tensor;

	array.strides = LIST(-1);
	tensor = put_one((tcopy_operand){ .array = &array }, on(rig.device));
	ck_assert_str_eq(rig_describe(rig.client, tensor).device, rig.device);
	ck_assert(rig_describe(rig.client, tensor).writable);
	ck_assert(!rig_driver_is_loaded());
	rig_check_mapped(rig.client, tensor, (float[]){ 3, 2, 1 }, 12);
}

/* The small one reaches a GPU inside the request, and the large one through staging. */
TEST_LOOP(a_dense_input_keeps_its_strides_through_a_cast_and_a_tie, 2)
{
	int64_t n_rows = _i ? 5000 : 2, shape[] = { n_rows, 1, 3 }, strides[] = { 1, 7, n_rows };
	static int32_t values[3 * 5000];
	static float expected[3 * 5000];
	tcopy_array array = rig_array(values, TCOPY_INT32, 3, shape);
	tcopy_operand inputs[] = { { .array = &array }, { .array = &array } };
	tcopy_put_options options = on(rig.device);
	tcopy_tensor tensors[3];

	for (int i = 0; i < 3 * n_rows; i++)
		expected[i] = (float)(values[i] = i);
	array.strides = strides;
	options.dtype = TCOPY_FLOAT32;
	options.keep_strides = true;
	ck_assert_ok(tcopy_put(rig.client, inputs, 2, &options, tensors));
	options.copying = TCOPY_COPY_ALWAYS;
	tensors[2] = put_one((tcopy_operand){ .tensor = tensors[0] }, options);

	ck_assert_uint_eq(rig_describe(rig.client, tensors[0]).storage_id,
	                  rig_describe(rig.client, tensors[1]).storage_id);
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
		tcopy_tensor_info info = rig_describe(rig.client, tensors[i]);

		ck_assert_bytes(info.strides, strides, sizeof(strides));
		rig_check_mapped(rig.client, tensors[i], expected, 3 * n_rows * sizeof(float));
	}
}

TEST(an_input_that_is_not_dense_becomes_row_major_though_strides_are_kept)
{
	static const int64_t strides[][2] = { { 1, 3 }, { 0, 1 }, { 1, 1 }, { -1, 2 } };
	const float values[] = { 0, 1, 2, 3, 4, 5 };
	tcopy_array array = rig_array(values + 1, TCOPY_FLOAT32, SHAPE(2, 2));
	tcopy_put_options options = on(rig.device);

	options.keep_strides = true;
	for (size_t i = 0; i < ARRAY_SIZE(strides); i++) {
		float down = (float)strides[i][0], right = (float)strides[i][1];

		array.strides = strides[i];
		rig_check_mapped(rig.client, put_one((tcopy_operand){ .array = &array }, options),
		                 (float[]){ 1, 1 + right, 1 + down, 1 + down + right }, 16);
	}
}

TEST(a_lazy_conjugate_is_put_as_its_values)
{
	tcopy_array array = rig_array((float[]){ 2, 5 }, TCOPY_COMPLEX64, 0, NULL);

	array.conjugate = true;
	rig_check_mapped(rig.client, put_one((tcopy_operand){ .array = &array }, on(rig.device)),
	                 (float[]){ 2, -5 }, 8);
}

TEST(nothing_and_empty_inputs_can_be_put)
{
	tcopy_array array = rig_array(NULL, TCOPY_INT16, SHAPE(3, 0, 2));
	tcopy_tensor_info info = rig_describe(
		rig.client, put_one((tcopy_operand){ .array = &array }, on(rig.device)));

	ck_assert(info.dtype == TCOPY_INT16 && info.rank == 3);
	ck_assert_bytes(info.shape, array.shape, 3 * sizeof(int64_t));
	ck_assert_ok(tcopy_put(rig.client, NULL, 0, NULL, NULL));
}

TEST(a_tensor_is_shared_if_it_already_is_what_is_asked_for)
{
	tcopy_tensor tensor = rig_count_on(rig.device, 3);
	tcopy_put_options options = on(rig.device);

	ck_assert(is_shared(tensor, options));
	ck_assert(is_shared(tensor, on(NULL)));
	ck_assert(is_shared(tensor, on("cpu")) == !rig.on_gpu);
	options.dtype = TCOPY_FLOAT16;
	ck_assert(!is_shared(tensor, options));
	options.dtype = TCOPY_FLOAT32;
	ck_assert(is_shared(tensor, options));
	options.copying = TCOPY_COPY_NEVER;
	ck_assert(is_shared(tensor, options));
	options.copying = TCOPY_COPY_ALWAYS;
	ck_assert(!is_shared(tensor, options));

	options = on(NULL);
	options.mode = 0644;
	ck_assert(!is_shared(tensor, options));
	ck_assert_uint_eq(
		rig_describe(rig.client, put_one((tcopy_operand){ .tensor = tensor }, options))
			.mode,
		0644);
	ck_assert_floats(tensor, 0, 1, 2);
}

TEST(sharing_keeps_a_handle_read_only_and_a_copy_is_writable)
{
	tcopy_put_options options = on(NULL);
	tcopy_operand input = { 0 };
	tcopy_tensor copy;

	rig_publish(rig.client, "a",
	            rig_view(rig.client, rig_count_on(rig.device, 4), SHAPE(2, 2), LIST(1, 2), 0));
	input.tensor = rig_open(rig.client, "a", false);
	ck_assert(!rig_describe(rig.client, put_one(input, options)).writable);
	options.copying = TCOPY_COPY_ALWAYS;
	copy = put_one(input, options);
	ck_assert(rig_describe(rig.client, copy).writable);
	rig_check_mapped(rig.client, copy, (float[]){ 0, 2, 1, 3 }, 16);
}

TEST(a_bad_input_is_named_and_nothing_is_left)
{
	tcopy_array array = rig_array("x", TCOPY_BITS8, SHAPE(1));
	tcopy_operand inputs[] = { { .tensor = rig_count_on(rig.device, 3) }, { .array = &array } };
	tcopy_put_options options = on(rig.device);
	tcopy_tensor tensors[2] = { 0 };

	options.copying = TCOPY_COPY_NEVER;
	ck_assert_refused(tcopy_put(rig.client, inputs, 2, &options, tensors),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "input 1");
	options.copying = TCOPY_COPY_IF_NEEDED;
	options.dtype = TCOPY_FLOAT16;
	ck_assert_refused(tcopy_put(rig.client, inputs, 2, &options, tensors),
	                  TCOPY_ERROR_UNSUPPORTED, "input 1");
	inputs[1] = (tcopy_operand){ .tensor.id = UINT64_MAX };
	ck_assert_refused(tcopy_put(rig.client, inputs, 2, &options, tensors),
	                  TCOPY_ERROR_NOT_FOUND, "input 1");
	ck_assert(tensors[0].id == 0 && tensors[1].id == 0);
	ck_assert_int_eq(rig_status("tensors"), 1);
}

TEST_LOOP(a_dtype_applies_to_all_inputs_or_to_the_floating_ones, 2)
{
	tcopy_array doubles = rig_array((double[]){ 1.5, -2 }, TCOPY_FLOAT64, SHAPE(2));
	tcopy_array integers = rig_array((int16_t[]){ 1, -2 }, TCOPY_INT16, SHAPE(2));
	tcopy_operand inputs[] = { { .array = &doubles }, { .array = &integers } };
	tcopy_put_options options = on(rig.device);
	tcopy_tensor tensors[2];

	options.dtype = TCOPY_BFLOAT16;
	options.floating_only = _i;
	ck_assert_ok(tcopy_put(rig.client, inputs, 2, &options, tensors));
	rig_check_mapped(rig.client, tensors[0], (uint16_t[]){ 0x3fc0, 0xc000 }, 4);
	ck_assert_int_eq(rig_describe(rig.client, tensors[1]).dtype,
	                 _i ? TCOPY_INT16 : TCOPY_BFLOAT16);
	rig_check_mapped(rig.client, tensors[1],
	                 _i ? integers.data : (uint16_t[]){ 0x3f80, 0xc000 }, 4);
}

GPU_TEST(inputs_from_everywhere_stay_where_they_are_or_go_to_one_device)
{
	const float values[] = { 0, 1, 2 };
	const char *second = rig.second_gpu[0] ? rig.second_gpu : rig.device;
	const char *homes[] = { "cpu", rig.device, "cpu", rig.device, second };
	const char *targets[] = { NULL, "cpu", rig.device, second };
	tcopy_array here = rig_array(values, TCOPY_FLOAT32, SHAPE(3));
	tcopy_array there = rig_array(rig_gpu_memory_new(values, 12), TCOPY_FLOAT32, SHAPE(3));
	tcopy_operand inputs[ARRAY_SIZE(homes)] = { { .array = &here }, { .array = &there } };
	tcopy_tensor tensors[ARRAY_SIZE(homes)];

	there.device = rig.device;
	for (size_t i = 2; i < ARRAY_SIZE(homes); i++)
		inputs[i].tensor = rig_count_on(homes[i], 3);
	for (size_t t = 0; t < ARRAY_SIZE(targets); t++) {
		tcopy_put_options options = on(targets[t]);

		ck_assert_ok(tcopy_put(rig.client, inputs, ARRAY_SIZE(inputs), &options, tensors));
		for (size_t i = 0; i < ARRAY_SIZE(inputs); i++) {
			tcopy_tensor_info info = rig_describe(rig.client, tensors[i]);

			ck_assert_str_eq(info.device, targets[t] ? targets[t] : homes[i]);
			ck_assert_floats(tensors[i], 0, 1, 2);
		}
	}
	rig_gpu_memory_free(there.data);
}

GPU_TEST(asking_for_pinned_memory_copies_a_tensor_that_is_not)
{
	tcopy_put_options options = on("cpu");
	tcopy_tensor pinned;

	options.pinned = true;
	pinned = put_one((tcopy_operand){ .tensor = rig_count_on("cpu", 3) }, options);
	ck_assert(rig_describe(rig.client, pinned).pinned);
	ck_assert_floats(pinned, 0, 1, 2);
	ck_assert(is_shared(pinned, options));
}

#define N_MANY 2500

static tcopy_operand many_inputs[N_MANY];
static tcopy_tensor many_tensors[N_MANY];
static tcopy_array many_arrays[N_MANY];
static int32_t numbers[2 * N_MANY];

/* Input i counts up from i. Their sizes lie on both sides of what may travel inline. */
static void describe_many(void)
{
	static const int64_t counts[] = { 1, 7, 256, 257, 2000 };

	for (int i = 0; i < 2 * N_MANY; i++)
		numbers[i] = i;
	for (int i = 0; i < N_MANY; i++) {
		many_arrays[i] = rig_array(numbers + i, TCOPY_INT32, 1, &counts[i % 5]);
		many_inputs[i].array = &many_arrays[i];
	}
}

TEST(thousands_of_inputs_each_get_a_storage_of_their_own)
{
	tcopy_put_options options = on(rig.device);
	int32_t found[2000];

	describe_many();
	ck_assert_ok(tcopy_put(rig.client, many_inputs, N_MANY, &options, many_tensors));
	for (int i = 0; i < N_MANY; i++) {
		rig_read(rig.client, many_tensors[i], found);
		ck_assert_bytes(found, numbers + i, many_arrays[i].shape[0] * sizeof(*found));
		if (i > 0)
			ck_assert_ok(tcopy_delete(rig.client, many_tensors[i]));
	}
	ck_assert_int_eq(rig_bytes_used(), 4);
}

TEST(nothing_is_left_after_the_last_allocation_fails)
{
	tcopy_put_options options = on(rig.device);

	rig_restart(ARGUMENTS("--memory-limit", rig_limit("128M")));
	describe_many();
	many_inputs[0] = (tcopy_operand){ .tensor = rig_count_on(rig.device, 3) };
	many_arrays[N_MANY - 1].shape = LIST(GIB);
	many_arrays[N_MANY - 1].strides = LIST(0);
	ck_assert_refused(tcopy_put(rig.client, many_inputs, N_MANY, &options, many_tensors),
	                  TCOPY_ERROR_OUT_OF_MEMORY, "4.0 GiB");
	ck_assert_uint_eq(many_tensors[0].id, 0);
	ck_assert_soon(rig_status("tensors") == 1 && rig_bytes_used() == 12);
}

TEST_LOOP(inputs_that_are_the_same_elements_stay_tied, 2)
{
	const float values[] = { 0, 1, 2, 3 };
	tcopy_array arrays[] = { rig_array(values, TCOPY_FLOAT32, SHAPE(2, 2)),
		                 rig_array(values, TCOPY_FLOAT32, SHAPE(2, 2)),
		                 rig_array(values, TCOPY_FLOAT32, SHAPE(2, 2)) };
	tcopy_tensor base = rig_count_on(rig.device, 4);
	tcopy_put_options options = on(rig.device);
	tcopy_operand inputs[3] = { 0 };
	tcopy_tensor tensors[3];

	arrays[1].strides = LIST(1, 2);
	for (size_t i = 0; i < 3; i++) {
		if (_i)
			inputs[i].tensor = rig_view(rig.client, base, SHAPE(2, 2),
			                            arrays[i].strides, 0);
		else
			inputs[i].array = &arrays[i];
	}
	options.copying = TCOPY_COPY_ALWAYS;
	ck_assert_ok(tcopy_put(rig.client, inputs, 3, &options, tensors));
	ck_assert_int_eq(rig_bytes_used(), 3 * sizeof(values));
	ck_assert_floats(tensors[2], 0, 1, 2, 3);

	rig_write(rig.client, tensors[0], (float[]){ 4, 5, 6, 7 });
	ck_assert_ok(tcopy_delete(rig.client, tensors[0]));
	ck_assert_floats(tensors[1], 0, 2, 1, 3);
	ck_assert_floats(tensors[2], 4, 5, 6, 7);
	ck_assert_floats(base, 0, 1, 2, 3);
}

TEST(a_thousand_large_inputs_need_few_descriptors)
{
	const size_t n_inputs = 1000;
	const int64_t count = MIB;
	int32_t *values = malloc((count + n_inputs) * sizeof(*values));
	tcopy_put_options options = on(rig.device);

	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 256, 256 }), 0);
	rig_restart(NULL);
	for (size_t i = 0; i < count + n_inputs; i++)
		values[i] = (int32_t)i;
	for (size_t i = 0; i < n_inputs; i++) {
		many_arrays[i] = rig_array(values + i, TCOPY_INT32, 1, &count);
		many_inputs[i].array = &many_arrays[i];
	}

	ck_assert_ok(tcopy_put(rig.client, many_inputs, n_inputs, &options, many_tensors));
	for (size_t i = 0; i < n_inputs; i += 37)
		rig_check_mapped(rig.client, many_tensors[i], values + i, count * sizeof(*values));
	free(values);
}

TEST_LOOP(an_array_in_a_mapping_is_shared_as_a_view, 2)
{
	tcopy_client *putter = _i ? rig_connect() : rig.client;
	tcopy_tensor base = rig_count_on(rig.device, 6);
	tcopy_put_options options = on(rig.device);
	tcopy_mapping *mapping, *second;
	tcopy_tensor view, copy;
	tcopy_array array;
	float found[2];

	ck_assert_ok(tcopy_map(rig.client, base, &mapping));
	ck_assert_ok(tcopy_map(rig.client, rig_view(rig.client, base, SHAPE(2), NULL, 4), &second));
	array = rig_array((float *)tcopy_mapping_data(mapping) + 1, TCOPY_FLOAT32, SHAPE(2));
	array.strides = LIST(2);
	array.device = rig.device;
	tcopy_unmap(mapping);
	ck_assert_ok(tcopy_delete_all(rig.client));

	options.copying = TCOPY_COPY_NEVER;
	ck_assert_ok(tcopy_put(putter, &(tcopy_operand){ .array = &array }, 1, &options, &view));
	rig_read(putter, view, found);
	ck_assert_bytes(found, ((float[]){ 1, 3 }), sizeof(found));
	ck_assert_int_eq(rig_bytes_used(), 24);

	array.strides = LIST(-1);
	options.copying = TCOPY_COPY_IF_NEEDED;
	ck_assert_ok(tcopy_put(putter, &(tcopy_operand){ .array = &array }, 1, &options, &copy));
	rig_read(putter, copy, found);
	ck_assert_bytes(found, ((float[]){ 1, 0 }), sizeof(found));
	ck_assert_int_eq(rig_bytes_used(), 32);
	tcopy_unmap(second);
	if (_i)
		tcopy_disconnect(putter);
}
