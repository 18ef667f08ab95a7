/* NumPy's files. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/service/formats/support.h"

#define DICT(descr, fortran_order, shape) \
	"{'descr': " descr ", 'fortran_order': " fortran_order ", 'shape': (" shape "), }"
#define ONES_8 "1,1,1,1,1,1,1,1,"

static void npy_write(const char *path, int version, const char *dict, const void *data,
                      size_t n_bytes)
{
	FILE *stream = fopen(path, "w");
	uint32_t length = strlen(dict) + 1;

	fprintf(stream, "\x93NUMPY%c%c", version, 0);
	fwrite(&length, version == 1 ? 2 : 4, 1, stream);
	fprintf(stream, "%s\n", dict);
	fwrite(data, 1, n_bytes, stream);
	ck_assert_int_eq(fclose(stream), 0);
}

static tcopy_tensor load_lone(const char *path, tcopy_dtype dtype)
{
	ck_assert_ok(load(path, "m", dtype));
	return rig_open(rig.client, "m", false);
}

TEST_LOOP(each_version_loads_under_any_file_name, 3)
{
	static const char *const dicts[] = {
		DICT("'<f4'", "False", "2, 3"),
		"{\"shape\":(2L,3L,),\"fortran_order\":False,\"descr\":\"=f4\"}",
		" { 'descr' : 'f4' ,\r\n\t'fortran_order' : False , 'shape' : ( 2 , 3 ) }   ",
	};
	static const char *const paths[] = { "a.npy", "A.NPY", "0badcafe" };
	tcopy_tensor tensor;

	npy_write(paths[_i], _i + 1, dicts[_i], counting, 24);
	tensor = load_lone(paths[_i], TCOPY_SAME_DTYPE);
	ck_assert_int_eq(rig_describe(rig.client, tensor).shape[1], 3);
	ck_assert_floats(tensor, 0, 1, 2, 3, 4, 5);
}

HOST_TEST(a_dtype_loads_under_each_kind_of_spelling)
{
	static const struct {
		const char *dict;
		tcopy_dtype dtype;
	} files[] = {
		{ DICT("'<f'", "False", "2,"), TCOPY_FLOAT32 },
		{ DICT("'B'", "False", "8,"), TCOPY_UINT8 },
		{ DICT("'b'", "False", "8,"), TCOPY_INT8 },
		{ DICT("'|b1'", "False", "8,"), TCOPY_BOOL },
		{ DICT("'float32'", "False", "2,"), TCOPY_FLOAT32 },
		{ DICT("'float'", "False", "1,"), TCOPY_FLOAT64 },
		{ DICT("u'<i2'", "False", "4,"), TCOPY_INT16 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		npy_write("a.npy", 1, files[i].dict, counting, 8);
		ck_assert_int_eq(
			rig_describe(rig.client, load_lone("a.npy", TCOPY_SAME_DTYPE)).dtype,
			files[i].dtype);
	}
}

TEST(the_first_of_several_arrays_loads)
{
	npy_write("a", 1, DICT("'<f4'", "False", "2,"), counting + 1, 8);
	npy_write("b", 1, DICT("'<f4'", "False", "3,"), counting + 3, 12);
	shell_ok("cat a b >both.npy");
	ck_assert_floats(load_lone("both.npy", TCOPY_SAME_DTYPE), 1, 2);
}

TEST(scalars_and_empty_arrays_load)
{
	tcopy_tensor tensor;

	npy_write("a.npy", 1, DICT("'<f8'", "False", ""), &(double){ 2.5 }, 8);
	tensor = load_lone("a.npy", TCOPY_FLOAT32);
	ck_assert_int_eq(rig_describe(rig.client, tensor).rank, 0);
	ck_assert_floats(tensor, 2.5F);

	npy_write("a.npy", 1, DICT("'|b1'", "True", "3, 0, 2"), "", 0);
	ck_assert_int_eq(rig_describe(rig.client, load_lone("a.npy", TCOPY_SAME_DTYPE)).shape[2],
	                 2);
}

TEST(big_endian_numbers_are_turned_around)
{
	static const char *const files[][2] = {
		{ DICT("'>u1'", "False", "16,"), "0123456789abcdef" },
		{ DICT("'>i2'", "False", "8,"), "1032547698badcfe" },
		{ DICT("'>f4'", "False", "4,"), "32107654ba98fedc" },
		{ DICT("'>c8'", "False", "2,"), "32107654ba98fedc" },
		{ DICT("'>u8'", "False", "2,"), "76543210fedcba98" },
		{ DICT("'>c16'", "False", "1,"), "76543210fedcba98" },
	};
	char found[16];

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		npy_write("a.npy", 3, files[i][0], "0123456789abcdef", 16);
		rig_read(rig.client, load_lone("a.npy", TCOPY_SAME_DTYPE), found);
		ck_assert_bytes(found, files[i][1], 16);
	}
}

/* It is larger than one reader's share. */
TEST_LOOP(a_big_endian_array_in_fortran_order_has_its_logical_values, 2)
{
	enum {
		A = 3,
		B = 701,
		C = 1009,
		COUNT = A * B * C
	};
	uint32_t *stored = calloc(COUNT, sizeof(*stored));
	float *expected = malloc(COUNT * sizeof(*expected));
	tcopy_array array = rig_array(stored, TCOPY_FLOAT32, SHAPE(A, B, C));
	tcopy_tensor tensor;

	for (int i = 0; i < COUNT; i++) {
		uint32_t bits;

		expected[i] = (float)i;
		memcpy(&bits, &expected[i], sizeof(bits));
		stored[i / C / B + i / C % B * A + i % C * A * B] = __builtin_bswap32(bits);
	}
	npy_write("a.npy", 2, DICT("'>f4'", "True", "3, 701, 1009"), stored,
	          COUNT * sizeof(*stored));
	tensor = load_lone("a.npy", _i ? TCOPY_FLOAT64 : TCOPY_SAME_DTYPE);

	ck_assert_ok(tcopy_read(rig.client, &array, tensor, NULL));
	ck_assert_bytes(stored, expected, COUNT * sizeof(*expected));
	free(expected);
	free(stored);
}

TEST(what_is_wrong_with_an_array_is_named)
{
	static const char *const files[][2] = {
		{ DICT("[('a', '<i4'), ('b', '<f4')]", "False", "1,"),
		  "('b', '<f4')]': it is records" },
		{ DICT("'|O'", "False", "1,"), "unsupported dtype '|O': it is Python objects" },
		{ DICT("'<U2'", "False", "1,"), "'<U2': it is strings" },
		{ DICT("'<M8[ns]'", "False", "1,"), "dates" },
		{ DICT("'<V2'", "False", "4,"), "bfloat16" },
		{ DICT("'<f16'", "False", ""), "unsupported dtype '<f16'" },
		{ DICT("'\x1b[2J'", "False", ""), "'\\x1b[2J'" },
		{ DICT("'<f4'", "False", "3,"), "cut short: it should have 80 bytes, but has 76" },
		{ DICT("'<float32'", "False", "2,"), "unsupported dtype '<float32'" },
		{ DICT("'<f4'", "False", "-2,"), "expected a size" },
		{ DICT("'<f4'", "False", "1 2"), "expected ',' or ')'" },
		{ DICT("'<f4'", "False", "99999999999999999999,"), "overflows 64 bits" },
		{ DICT("'<f4'", "True", "4294967296, 4294967296"), "overflows the limit" },
		{ DICT("'<f4'", "False", ONES_8 ONES_8 ONES_8 ONES_8 "2"),
		  "rank is over the limit of 32" },
		{ DICT("'<f4'", "0", "2,"), "True or False" },
		{ DICT("'<f4'", "False", "2,") "x", "expected the end" },
		{ "{'descr': '<f4', 'shape': (2,)}", "has no 'fortran_order'" },
		{ "{'units': 'm'}", "unknown key 'units'" },
		{ "{'descr': '<f", "expected a string" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		npy_write("a.npy", 1, files[i][0], counting, 8);
		ck_assert_msg(load("a.npy", "m", TCOPY_SAME_DTYPE) != TCOPY_OK, "took %s",
		              files[i][0]);
		ck_assert_contains(tcopy_last_error(), files[i][1]);
	}

	shell_ok("head -c 12 a.npy > cut.npy");
	ck_assert_refused(load("cut.npy", "m", TCOPY_SAME_DTYPE), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "header alone needs 24 bytes, but it has 12");
	npy_write("a.npy", 4, DICT("'<f4'", "False", "2,"), counting, 8);
	ck_assert_refused(load("a.npy", "m", TCOPY_SAME_DTYPE), TCOPY_ERROR_UNSUPPORTED,
	                  "version 4.0");
	text_write("a.npy", "\x93NUMPY\2");
	ck_assert_refused(load("a.npy", "m", TCOPY_SAME_DTYPE), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "cut short");
	text_write("a.npy", "<html>");
	ck_assert_refused(load("a.npy", "m", TCOPY_SAME_DTYPE), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "not a .npy file but an HTML page");
	ck_assert_int_eq(rig_status("storages"), 0);
}

static void check_saved(tcopy_tensor tensor, const char *dict, const void *data, size_t n_bytes)
{
	char padded[128];

	/* NumPy starts the data at a multiple of 64. */
	snprintf(padded, sizeof(padded), "%-117s", dict);
	npy_write("expected", 1, padded, data, n_bytes);
	ck_assert_ok(tcopy_save(rig.client, "out.NPY", &(tcopy_entry){ "w", tensor }, 1, NULL));
	shell_ok("cmp expected out.NPY >&2");
}

TEST(a_saved_array_is_what_numpy_writes)
{
	tcopy_tensor base = rig_count_on(rig.device, 6);

	check_saved(base, DICT("'<f4'", "False", "6,"), counting, 24);
	check_saved(rig_view(rig.client, base, SHAPE(3, 2), LIST(1, 3), 0),
	            DICT("'<f4'", "False", "3, 2"), (float[]){ 0, 3, 1, 4, 2, 5 }, 24);
	check_saved(rig_view(rig.client, base, 0, NULL, NULL, 5), DICT("'<f4'", "False", ""),
	            counting + 5, 4);
	check_saved(rig_create(rig.client, TCOPY_BOOL, SHAPE(0, 2)), DICT("'|b1'", "False", "0, 2"),
	            "", 0);
}

TEST(a_dtype_that_a_format_lacks_is_refused_with_a_way_out)
{
	static const struct {
		tcopy_dtype dtype;
		const char *path, *cause;
	} saves[] = {
		{ TCOPY_BFLOAT16, "a.npy",
		  "no name for bfloat16: save it as .safetensors, or convert it to float32" },
		{ TCOPY_FLOAT4_E2M1FN_X2, "a.npy", "float4_e2m1fn_x2: save it as .safetensors" },
		{ TCOPY_COMPLEX32, "a.npy", "complex32: convert it to complex64" },
		{ TCOPY_QINT8, "a.npy", "qint8: reinterpret it as uint8" },
		{ TCOPY_COMPLEX128, "a.safetensors",
		  "complex128: reinterpret it as pairs of float64, or save it as .npy" },
	};
	tcopy_entry entries[2] = { { .key = "a" }, { "b", rig_count_on(rig.device, 1) } };

	for (size_t i = 0; i < ARRAY_SIZE(saves); i++) {
		entries[0].tensor = rig_create(rig.client, saves[i].dtype, SHAPE(2));
		ck_assert_refused(tcopy_save(rig.client, saves[i].path, entries, 1, NULL),
		                  TCOPY_ERROR_UNSUPPORTED, saves[i].cause);
	}
	ck_assert_refused(tcopy_save(rig.client, "a.npy", entries, 2, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "holds one tensor, not 2");
	ck_assert_int_eq(scratch_count_files(), 0);
}
