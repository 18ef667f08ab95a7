/* tcopyctl's slices, flags and kinds of memory. */
#include <stdio.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

static void publish_matrix(void)
{
	rig_publish(rig.client, "a",
	            rig_view(rig.client, rig_count_on(rig.device, 12), SHAPE(3, 4), NULL, 0));
}

TEST(slices_are_written_as_in_python)
{
	static const char *const slices[][2] = {
		{ "1:,::2", "[[4.0,6.0],[8.0,10.0]]" },
		{ "[ -1: , 1 : -1 : ]", "[[9.0,10.0]]" },
		{ ":1", "[[0.0,1.0,2.0,3.0]]" },
		{ "1,", "[4.0,5.0,6.0,7.0]" },
		{ "...,-1", "[3.0,7.0,11.0]" },
		{ "2,...,1", "9.0" },
		{ "5:", "[]" },
	};

	publish_matrix();
	for (size_t i = 0; i < ARRAY_SIZE(slices); i++)
		assert_json(
			shell_ok("tcopyctl reinterpret a b --slice '%s' && tcopyctl show b --json",
		                 slices[i][0]),
			"values", slices[i][1]);
}

HOST_TEST(a_slice_that_makes_no_sense_is_refused)
{
	static const char *const misuses[][2] = {
		{ "", "it needs --shape or --slice" },
		{ "--slice : --shape 2", "--slice does not go with --shape" },
		{ "--slice : --dtype int8", "--slice does not go with --dtype" },
		{ "--slice ::-1", "step must be positive" },
		{ "--slice ::0", "step must be positive" },
		{ "--slice ''", "expected slices" },
		{ "--slice 1,,2", "expected slices" },
		{ "--slice 1:2:3:4", "expected slices" },
		{ "--slice '[1:'", "expected slices" },
		{ "--slice ...,...", "only one" },
		{ "--slice 9223372036854775808:", "overflows" },
		{ "--slice $(seq -s, 33)", "limit of 32" },
	};
	char line[128];

	publish_matrix();
	for (size_t i = 0; i < ARRAY_SIZE(misuses); i++) {
		snprintf(line, sizeof(line), "reinterpret a b %s", misuses[i][0]);
		ctl_assert_fails(line, 2, misuses[i][1]);
	}
	ctl_assert_fails("reinterpret a b --slice :,:,:", 1, "3 dimensions, but the rank is 2");
	ctl_assert_fails("reinterpret a b --slice 3", 1, "index 3 is outside dimension 0");
	ctl_assert_fails("reinterpret a b --slice :,-5", 1, "index -5 is outside dimension 1");
}

TEST(show_prints_the_flags_and_the_logical_values)
{
	const char *out;

	publish_matrix();
	shell_ok("tcopyctl reinterpret a c --shape 2 --offset 1 --dtype complex64 --conjugate");
	out = shell_ok("tcopyctl show c");
	ck_assert_contains(out, "flags       conjugate\n");
	ck_assert_contains(out, "[2.0-3.0j, 4.0-5.0j]");

	out = shell_ok("tcopyctl reinterpret c d --slice 1 --negate && tcopyctl show d --json");
	assert_json(out, "values", "[-4.0,5.0]");
	assert_json(out, "conjugate", "true");
	assert_json(out, "negate", "true");
	ck_assert_contains(shell_ok("tcopyctl show d"), "flags       conjugate, negate\n");
	ck_assert(!strstr(shell_ok("tcopyctl show a"), "flags"));
	ctl_assert_fails("reinterpret a b --shape 1 --dtype bool --negate", 1, "cannot be negated");
}

TEST(show_prints_the_values_of_every_dtype_that_converts)
{
	rig_publish(rig.client, "a",
	            rig_view(rig.client, rig_count_on("cpu", 3), SHAPE(2), NULL, 1));
	for (tcopy_dtype dtype = TCOPY_UINT8; dtype <= TCOPY_FLOAT8_E8M0FNU; dtype++) {
		bool is_complex = dtype >= TCOPY_COMPLEX32 && dtype <= TCOPY_COMPLEX128;

		assert_json(shell_ok("tcopyctl create b --shape 2 --dtype %s --device %s && "
		                     "tcopyctl copy a b && tcopyctl show b --json",
		                     tcopy_dtype_name(dtype), rig.device),
		            "values",
		            dtype <= TCOPY_INT64 ? "[1,2]"
		            : is_complex         ? "[[1.0,0.0],[2.0,0.0]]"
		                                 : "[1.0,2.0]");
	}
}

GPU_TEST(show_says_what_is_pinned_or_borrowed)
{
	tcopy_array array = rig_array(rig_gpu_memory_new("\1\2", 2), TCOPY_UINT8, SHAPE(2));
	tcopy_fence *returned;
	tcopy_tensor tensor;

	shell_ok("tcopyctl create a --shape 2 --pinned");
	ck_assert_contains(shell_ok("tcopyctl show a"), "shared by memfd, pinned\n");
	assert_json(shell_ok("tcopyctl show a --json"), "pinned", "true");
	assert_json(shell_ok("tcopyctl show a --json"), "borrowed", "false");
	ctl_assert_fails("create a --shape 2 --pinned --device cuda", 1, "pinned");

	array.device = rig.device;
	ck_assert_ok(tcopy_adopt(rig.client, &array, NULL, &tensor, &returned));
	rig_publish(rig.client, "b", tensor);
	ck_assert_contains(shell_ok("tcopyctl show b"), ", borrowed\n");
	assert_json(shell_ok("tcopyctl show b --json"), "values", "[1,2]");
	ck_assert_ok(tcopy_unpublish(rig.client, "b"));
	ck_assert_ok(tcopy_delete(rig.client, tensor));
	rig_finish(returned);
	rig_gpu_memory_free(array.data);
}
