/* Safetensors headers: what is read from them, what is refused, and how they are laid out. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/files/safetensors.h"
#include "tests/support/runner.h"

#define ENTRY(dtype, shape, offsets) \
	"{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"
#define ONE(dtype, shape, offsets) "{\"w\":" ENTRY(dtype, shape, offsets) "}"
#define TWO(key, offsets) \
	"{\"w\":" ENTRY("U8", "4", "0,4") ",\"" key "\":" ENTRY("U8", "4", offsets) "}"

static struct contents contents;
static struct error error;

/* A file of @start and then zeros. */
static struct input input_of(const void *start, size_t n_start, int64_t n_bytes)
{
	struct input input = { .fd = memfd_create("input", 0), .n_bytes = n_bytes };

	ck_assert_int_eq(write(input.fd, start, n_start), n_start);
	ck_assert_int_eq(ftruncate(input.fd, n_bytes), 0);
	return input;
}

static int list_input(struct input input)
{
	int r;

	contents_deinit(&contents);
	r = safetensors_list(&input, &contents, &error);
	input_close(&input);
	return r;
}

static int list(const char *json, int64_t n_data_bytes)
{
	uint64_t length = strlen(json);
	struct input input = input_of(&length, 8, 8 + (int64_t)length + n_data_bytes);

	ck_assert_int_eq(pwrite(input.fd, json, length, 8), length);
	return list_input(input);
}

static void add(const char *key, enum dtype dtype, int rank, int64_t size)
{
	struct layout layout;

	ck_assert_done(layout_init(&layout, dtype, rank, &size, NULL, 0, &error), error);
	ck_assert_done(contents_add_tensor(&contents, key, &layout, 0, &error), error);
}

TEST(damage_is_named_with_its_values)
{
	static const struct {
		const char *json;
		int64_t n_data_bytes;
		const char *cause;
	} files[] = {
		{ ONE("F32", "2", "0,8"), 5, "cut short: it should have 70 bytes, but has 67" },
		{ ONE("F32", "2", "0,8"), 9,
		  "trailing bytes: it should have 70 bytes, but has 71" },
		{ TWO("b", "2,6"), 6, "overlap: 'b' begins at offset 2, before 'w' ends at 4" },
		{ TWO("b", "0,4"), 4, "overlap" },
		{ TWO("b", "6,10"), 10, "hole from offset 4 to 6, before tensor 'b'" },
		{ ONE("U8", "4", "1,5"), 5, "hole from offset 0 to 1" },
		{ TWO("w", "4,8"), 8, "duplicate key 'w'" },
		{ "{\"__metadata__\":{},\"__metadata__\":{}}", 0, "duplicate key '__metadata__'" },
		{ "{\"w\":{\"dtype\":\"U8\",\"dtype\":\"I8\"}}", 0, "duplicate object key" },
		{ "{\"w\" 7}", 0, "at byte 13: expected ':', found '7}'" },
		{ "{\"__metadata__\":{},}", 0, "expected a key" },
		{ "{\"__metadata__\":{}", 0, "expected ',' or '}', found the end" },
		{ "{} {}", 0, "expected the end" },
		{ ONE("F33", "2", "0,8"), 8, "tensor 'w': unknown dtype 'F33'" },
		{ ONE("F32", "2,3", "0,8"), 8, "size mismatch: float32[2,3] takes 24 bytes" },
		{ ONE("F32", "4294967296,4294967296", "0,0"), 0, "overflows the limit" },
		{ ONE("U8", "18446744073709551616", "0,0"), 0, "overflows 64 bits" },
		{ ONE("U8", "1099511627776", "0,1099511627776"), 1, "cut short" },
		{ ONE("U8", "0", "9223372036854775807,9223372036854775807"), 0, "not a range" },
		{ ONE("U8", "4", "4,0"), 4, "data_offsets [4,0] are not a range" },
		{ ONE("U8", "4", "0"), 4, "data_offsets [0] are not a range" },
		{ ONE("U8", "4", "0,4,8"), 4, "3 numbers" },
		{ ONE("U8", "1,-4", "0,4"), 4, "\"shape\"[1] is negative" },
		{ ONE("U8", "4.5", "0,4"), 4, "not a whole number" },
		{ ONE("F4", "2,3", "0,3"), 3, "rows of F4[2,3] do not fill whole bytes" },
		{ "{\"w\":7}", 0, "\"dtype\" is missing" },
		{ "{\"w\":{\"dtype\":\"U8\"}}", 0, "\"shape\" is missing" },
		{ "{\"__metadata__\":{\"step\":7}}", 0, "metadata key 'step' is not a string" },
		{ "{\"__metadata__\":[]}", 0, "not a JSON object" },
		{ "{\"a\\u0000b\":7}", 0, "has a NUL" },
		{ "{\"\\u001b[2J\":7}", 0, "tensor '\\x1b[2J'" },
		{ "{\"\xff\":7}", 0, "not valid JSON" },
		{ "{\"w\":", 0, "not valid JSON at byte 13" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		ck_assert_msg(list(files[i].json, files[i].n_data_bytes) < 0, "took %s",
		              files[i].json);
		ck_assert_contains(error.message, files[i].cause);
	}
}

TEST(other_kinds_of_file_are_recognised)
{
	static const char *const files[][2] = {
		{ "version https://git-lfs.github.com/spec/v1\n", "Git LFS" },
		{ "<!DOCTYPE html>\n<html>", "HTML" },
		{ "\xef\xbb\xbf\r\n  <HTML lang=en>", "HTML" },
		{ "\x80\x02\x8a\x0al\xfc\x9c", "pickle" },
		{ "PK\x03\x04", "zip" },
		{ "{\"error\":\"gated\"}", "JSON" },
		{ "Entry not found", "it starts with 'Entry not found" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		ck_assert_int_lt(list_input(input_of(files[i][0], strlen(files[i][0]), 64)), 0);
		ck_assert_int_eq(error.code, ERROR_INVALID_ARGUMENT);
		ck_assert_contains(error.message, files[i][1]);
	}
}

TEST(a_header_length_that_looks_like_a_pickle_is_a_length)
{
	char json[0x280 + 1];

	snprintf(json, sizeof(json), "%-*s", 0x280, ONE("U8", "1", "0,1"));
	ck_assert_done(list(json, 1), error);
}

TEST(header_length_is_checked_before_the_header_is_read)
{
	struct {
		uint64_t length;
		char json[8];
	} start = { SAFETENSORS_MAX_HEADER_BYTES + 1, "{" };

	ck_assert_int_lt(list_input(input_of(&start, sizeof(start), GIB)), 0);
	ck_assert_int_eq(error.code, ERROR_LIMIT);
	ck_assert_contains(error.message, "100000001 bytes, over the limit of 100 MB");

	start.length--;
	ck_assert_int_lt(list_input(input_of(&start, sizeof(start), 64)), 0);
	ck_assert_contains(error.message, "header alone needs 100000008 bytes, but it has 64");

	ck_assert_int_lt(list_input(input_of(&start, 3, 3)), 0);
	ck_assert_contains(error.message, "cut short: it has 3 bytes");
}

TEST(a_header_of_the_largest_size_is_read)
{
	char *json = malloc(SAFETENSORS_MAX_HEADER_BYTES + 1);

	sprintf(json, "{\"__metadata__\":{\"note\":\"%*s\"}%*s}", (int)MIB, "x",
	        SAFETENSORS_MAX_HEADER_BYTES - (int)MIB - 28, "");
	ck_assert_uint_eq(strlen(json), SAFETENSORS_MAX_HEADER_BYTES);
	ck_assert_done(list(json, 0), error);
	ck_assert_uint_eq(strlen(contents.metadata[0].value), MIB);
	free(json);
}

TEST(what_would_take_unbounded_memory_is_refused)
{
	char *json = malloc(MIB), *end = stpcpy(json, "{\"w\":{\"shape\":[");
	struct layout layout = { .dtype = DTYPE_UINT8 };

	while (end - json < 300 * KIB)
		end = stpcpy(end, "[],");
	ck_assert_int_lt(list(json, 0), 0);
	ck_assert_int_eq(error.code, ERROR_LIMIT);
	ck_assert_contains(error.message, "over the limit of 256.0 KiB");
	free(json);

	contents_deinit(&contents);
	ck_assert_done(contents_charge(&contents, CONTENTS_MAX_BYTES, &error), error);
	ck_assert_int_lt(contents_add_tensor(&contents, "w", &layout, 0, &error), 0);
	ck_assert_contains(error.message, "over the limit of 200.0 MiB of memory");
}

/* As with a later shard, other files have taken nearly all of the memory. */
TEST(text_is_refused_unless_it_fits_twice_into_the_memory_left)
{
	static const struct {
		int key_bytes, value_bytes, result;
	} cases[] = { { 1, 4900, 0 }, { 1, 5100, -1 }, { 5100, 1, -1 }, { 2600, 2600, -1 } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct {
			uint64_t length;
			char json[8192];
		} file;
		struct input input;

		file.length = sprintf(file.json, "{\"__metadata__\":{\"%*s\":\"%*s\"}}",
		                      cases[i].key_bytes, "", cases[i].value_bytes, "");
		input = input_of(&file, 8 + file.length, 8 + (int64_t)file.length);
		contents_deinit(&contents);
		ck_assert_done(contents_charge(&contents, CONTENTS_MAX_BYTES - 10000, &error),
		               error);
		ck_assert_int_eq(safetensors_list(&input, &contents, &error), cases[i].result);
		if (cases[i].result < 0)
			ck_assert_contains(error.message, "over the limit of 200.0 MiB of memory");
		input_close(&input);
	}
}

TEST(metadata_may_be_absent_null_empty_or_filled)
{
	ck_assert_done(list("{}", 0), error);
	ck_assert_done(list("{\"__metadata__\":null}", 0), error);
	ck_assert_done(list(" {\"__metadata__\":{}}\n", 0), error);
	ck_assert_uint_eq(contents.n_tensors + contents.n_metadata, 0);

	ck_assert_done(list("{\"__metadata__\":{\"z\":\"日本\",\"a\":\"\"}}", 0), error);
	ck_assert_uint_eq(contents.n_metadata, 2);
	ck_assert_str_eq(contents.metadata[0].key, "z");
	ck_assert_str_eq(contents.metadata[0].value, "日本");
}

TEST(an_empty_tensor_may_share_an_offset)
{
	ck_assert_done(
		list("{\"w\":" ENTRY("U8", "4", "0,4") ",\"e\":" ENTRY("F32", "3,0", "0,0") "}", 4),
		error);
	ck_assert_str_eq(contents.tensors[1].key, "e");
}

TEST(a_file_that_shrinks_is_an_error)
{
	struct input input = input_of("", 0, 64);
	char buffer[64];

	ck_assert_int_eq(ftruncate(input.fd, 10), 0);
	ck_assert_int_lt(input_read(&input, 0, buffer, sizeof(buffer), &error), 0);
	ck_assert_contains(error.message, "it had 64 bytes, and byte 10 is gone");
}

TEST(laid_out_tensors_are_aligned_and_keep_their_order)
{
	static const char *const keys[] = { "bytes", "half", "nibbles", "scalar", "long" };
	struct header header;

	add(keys[0], DTYPE_UINT8, 1, 3);
	add(keys[1], DTYPE_FLOAT16, 1, 1);
	add(keys[2], DTYPE_FLOAT4_E2M1FN_X2, 1, 5);
	add(keys[3], DTYPE_FLOAT32, 0, 0);
	add(keys[4], DTYPE_INT64, 1, 1);
	ck_assert_done(safetensors_lay_out(&contents, &header, &error), error);
	ck_assert(memmem(header.bytes, header.n_bytes, "\"F4\",\"shape\":[10]", 17));

	ck_assert_done(
		list_input(input_of(header.bytes, header.n_bytes, (int64_t)header.n_bytes + 22)),
		error);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const struct stored_tensor *tensor = &contents.tensors[i];

		ck_assert_str_eq(tensor->key, keys[i]);
		ck_assert_int_eq(tensor->position % dtype_size(tensor->layout.dtype), 0);
	}
	free(header.bytes);
}

TEST(what_a_header_cannot_say_is_refused)
{
	static const struct {
		const char *key;
		enum dtype dtype;
		const char *cause;
	} tensors[] = {
		{ "__metadata__", DTYPE_UINT8, "reserves that key" },
		{ "first", DTYPE_UINT8, "duplicate key 'first'" },
		{ "z", DTYPE_COMPLEX128,
		  "no name for complex128: reinterpret it as pairs of float64" },
		{ "q", DTYPE_QINT8, "no name for qint8: reinterpret it as uint8" },
		{ "n", DTYPE_FLOAT4_E2M1FN_X2, "rank 0" },
	};
	struct header header;

	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
		add("first", DTYPE_UINT8, 0, 0);
		add(tensors[i].key, tensors[i].dtype, 0, 0);
		ck_assert_int_lt(safetensors_lay_out(&contents, &header, &error), 0);
		ck_assert_contains(error.message, tensors[i].cause);
		contents_deinit(&contents);
	}
}
