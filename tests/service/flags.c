/* The lazy conjugate and negate flags, on tensors and on arrays. */
#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

static tcopy_tensor flagged(tcopy_tensor base, bool conjugate, bool negate)
{
	tcopy_reinterpret_options options = { .size = sizeof(options),
		                              .conjugate = conjugate,
		                              .negate = negate };
	tcopy_tensor view;

	ck_assert_ok(tcopy_reinterpret(rig.client, base, 0, NULL, &options, &view));
	return view;
}

static tcopy_tensor scalar_on(const char *device, tcopy_dtype dtype, const void *value)
{
	tcopy_tensor tensor = rig_create_on(rig.client, device, dtype, 0, NULL, NULL);

	rig_write(rig.client, tensor, value);
	return tensor;
}

TEST(copies_apply_the_flags_and_a_mapping_shows_what_is_stored)
{
	tcopy_tensor base = scalar_on(rig.device, TCOPY_COMPLEX64, (float[]){ 2, 5 });
	tcopy_tensor both = flagged(base, true, true);
	tcopy_tensor_info info;

	ck_assert_floats(flagged(base, true, false), 2, -5);
	ck_assert_floats(flagged(base, false, true), -2, -5);
	ck_assert_floats(both, -2, 5);
	rig_check_mapped(rig.client, both, (float[]){ 2, 5 }, 8);

	rig_publish(rig.client, "a", both);
	info = rig_describe(rig.client, rig_open(rig.client, "a", false));
	ck_assert(info.conjugate && info.negate);
	info = rig_describe(rig.client, flagged(both, true, false));
	ck_assert(!info.conjugate && info.negate);
}

TEST_LOOP(a_sources_flags_apply_before_conversion_and_a_destinations_after, N_ROUTES)
{
	tcopy_tensor byte = scalar_on(SOURCE_DEVICE(_i), TCOPY_UINT8, &(uint8_t){ 1 });
	tcopy_tensor real = scalar_on(DESTINATION_DEVICE(_i), TCOPY_FLOAT32, &(float){ 0 });

	ck_assert_ok(tcopy_copy(rig.client, real, flagged(byte, false, true), NULL));
	ck_assert_floats(real, 255);
	ck_assert_ok(tcopy_copy(rig.client, flagged(real, false, true), byte, NULL));
	ck_assert_floats(real, -1);
}

TEST(a_tensor_takes_its_own_conjugate)
{
	tcopy_tensor tensor = scalar_on(rig.device, TCOPY_COMPLEX64, (float[]){ 2, 5 });

	ck_assert_ok(tcopy_copy(rig.client, tensor, flagged(tensor, true, false), NULL));
	ck_assert_floats(tensor, 2, -5);
}

TEST(an_array_has_flags_on_either_side)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_COMPLEX64, 0, NULL);
	double value[] = { 2, 5 };
	tcopy_array array = rig_array(value, TCOPY_COMPLEX128, 0, NULL);

	array.conjugate = true;
	ck_assert_ok(tcopy_write(rig.client, tensor, &array, NULL));
	ck_assert_floats(tensor, 2, -5);
	array.negate = true;
	ck_assert_ok(tcopy_read(rig.client, &array, tensor, NULL));
	ck_assert_bytes(value, ((double[]){ -2, -5 }), sizeof(value));
}

TEST(saving_writes_the_logical_values)
{
	tcopy_entry entry = {
		"w", flagged(scalar_on(rig.device, TCOPY_COMPLEX64, (float[]){ 2, 5 }), true, false)
	};

	ck_assert_ok(tcopy_save(rig.client, "w.safetensors", &entry, 1, NULL));
	file_assert_tensor(file_read("w.safetensors"), "w", "C64 []", (float[]){ 2, -5 }, 8);
}

TEST(negate_is_refused_where_it_has_no_meaning)
{
	static const tcopy_dtype dtypes[] = { TCOPY_BOOL, TCOPY_FLOAT8_E5M2, TCOPY_FLOAT8_E8M0FNU,
		                              TCOPY_QINT8, TCOPY_BITS8 };
	tcopy_reinterpret_options options = { .size = sizeof(options), .negate = true };

	for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++) {
		tcopy_tensor tensor = rig_create(rig.client, dtypes[i], 0, NULL);
		tcopy_array array = rig_array("x", dtypes[i], 0, NULL);
		tcopy_tensor view;

		array.negate = true;
		ck_assert_refused(tcopy_write(rig.client, tensor, &array, NULL),
		                  TCOPY_ERROR_INVALID_ARGUMENT, "cannot be negated");
		ck_assert_refused(tcopy_reinterpret(rig.client, tensor, 0, NULL, &options, &view),
		                  TCOPY_ERROR_INVALID_ARGUMENT, tcopy_dtype_name(dtypes[i]));
	}
}
