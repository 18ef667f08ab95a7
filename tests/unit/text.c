/* Text and names, as users type them and as errors show them. */
#include <errno.h>

#include "src/device/backend.h"
#include "tests/support/runner.h"

TEST(quoting_escapes_controls_and_invalid_bytes)
{
	ck_assert_str_eq(text_quote("poids é 日本").chars, "'poids é 日本'");
	ck_assert_str_eq(text_quote("a\n\x1b[2J\x7f").chars, "'a\\x0a\\x1b[2J\\x7f'");
	ck_assert_str_eq(text_quote("\xc2\x9b\xff").chars, "'\\xc2\\x9b\\xff'");
}

TEST(utf8_must_be_shortest_whole_and_no_surrogate)
{
	static const char *const invalid[] = { "\xc0\xaf",         "\xe0\x80\xaf", "\xed\xa0\x80",
		                               "\xf4\x90\x80\x80", "\xe6\x97",     "\x80" };

	for (size_t i = 0; i < ARRAY_SIZE(invalid); i++)
		ck_assert_uint_eq(text_valid_length(invalid[i], strlen(invalid[i])), 0);
	ck_assert_uint_eq(text_valid_length("a\xf0\x9f\x99\x82", 5), 5);
}

TEST(long_text_is_cut_between_characters)
{
	struct error error;
	char text[3001] = "";

	for (size_t i = 0; i < 1000; i++)
		memcpy(text + 3 * i, "日", sizeof("日"));
	ck_assert_contains(text_quote(text).chars, "日...'");

	error_set(&error, ERROR_NOT_FOUND, "x%s", text);
	error_prefix(&error, "yz");
	ck_assert_uint_gt(strlen(error.message), 1000);
	ck_assert_uint_eq(text_valid_length(error.message, strlen(error.message)),
	                  strlen(error.message));
}

TEST(running_out_of_descriptors_names_the_limit)
{
	struct error error;

	error_errno(&error, EMFILE, "cannot map");
	ck_assert_int_eq(error.code, ERROR_LIMIT);
	ck_assert_contains(error.message, "cannot map: the descriptor limit of");
}

TEST(sizes_take_the_nearest_unit)
{
	ck_assert_str_eq(text_size(52).chars, "52 B");
	ck_assert_str_eq(text_size(MIB - 1).chars, "1.0 MiB");
	ck_assert_str_eq(text_size(3 * GIB / 2).chars, "1.5 GiB");
	ck_assert_str_eq(text_size(UINT64_MAX).chars, "16.0 EiB");
}

TEST(dtypes_are_read_as_users_type_them)
{
	static const char *const spellings[] = { "bfloat16", " BFloat16\r\n", "torch.bfloat16",
		                                 "BF16" };
	struct error error;
	enum dtype dtype;

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		ck_assert_done(dtype_from_name(spellings[i], &dtype, &error), error);
		ck_assert_int_eq(dtype, DTYPE_BFLOAT16);
	}
	for (int i = 1; i < DTYPE_END; i++) {
		ck_assert_done(dtype_from_name(dtype_name(i), &dtype, &error), error);
		ck_assert_int_eq(dtype, i);
	}
}

TEST(a_dtype_whose_width_depends_on_the_library_needs_its_prefix)
{
	struct error error;
	enum dtype dtype;

	ck_assert_done(dtype_from_name("Torch.Float ", &dtype, &error), error);
	ck_assert_int_eq(dtype, DTYPE_FLOAT32);
	ck_assert_int_lt(dtype_from_name("float", &dtype, &error), 0);
	ck_assert_contains(error.message, "unknown dtype 'float'");
}

TEST(devices_are_read_as_users_type_them)
{
	static const char *const wrong[] = {
		"",
		"gpu",
		"cuda:",
		"cuda:-1",
		"cuda:1x",
		"cuda0",
		"cpu:0",
		"mock:0",
		"cuda:99999999999",
		"GPU-12",
		"GPU-00000000-0000-0000-0000-000000000000",
	};
	struct device_name name;
	struct error error;

	ck_assert_done(device_name_parse(" CPU ", &name, &error), error);
	ck_assert(!name.backend && device_id_is_host(&name.id));
	ck_assert_done(device_name_parse("cuda", &name, &error), error);
	ck_assert_int_eq(name.ordinal, 0);
	ck_assert_done(device_name_parse("CUDA:12", &name, &error), error);
	ck_assert_str_eq(device_name_text(&name).chars, "cuda:12");
	ck_assert_done(device_name_parse("gpu-0123ABCD-4567-89ab-cdef-001122334455", &name, &error),
	               error);
	ck_assert_str_eq(device_id_text(&name.id).chars,
	                 "GPU-0123abcd-4567-89ab-cdef-001122334455");

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		ck_assert_msg(device_name_parse(wrong[i], &name, &error) < 0, "took %s", wrong[i]);
}
