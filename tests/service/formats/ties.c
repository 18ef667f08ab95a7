/* Weights that a file's metadata ties. */
#include "tests/service/formats/support.h"

#define WITH(metadata)                 \
	"{\"__metadata__\":{" metadata \
	"}," ENTRY("a", "F32", "1", "0,4") "," ENTRY("b", "F32", "1", "4,8") "}"

TEST_LOOP(tied_keys_share_a_storage_through_a_round_trip, 2)
{
	const char *summary = "a=1 b=2 lm.head=2 lm.head:b";
	const struct file *file;

	file_write("in", WITH("\"lm.head\":\"b\""), counting + 1, 8);
	ck_assert_ok(load("in", "m", _i ? TCOPY_FLOAT16 : TCOPY_SAME_DTYPE));
	ck_assert_str_eq(summarise("m"), summary);
	ck_assert_int_eq(rig_status("storages"), 2);

	file = save_and_read("m");
	ck_assert_uint_eq(file->n_data_bytes, _i ? 6 : 12);
	ck_assert(json_object_get(file->header, "lm.head"));

	ck_assert_ok(load("out.SafeTensors", "m", TCOPY_SAME_DTYPE));
	ck_assert_str_eq(summarise("m"), summary);
	ck_assert_int_eq(rig_status("storages"), 2);
}

TEST(metadata_ties_only_what_is_absent_or_equal)
{
	static const struct {
		const char *json;
		float values[2];
		const char *summary;
		int n_storages;
	} files[] = {
		{ WITH("\"a\":\"b\""), { 1, 2 }, "a=1 b=2 a:b", 2 },
		{ WITH("\"a\":\"b\""), { 1, 1 }, "a=1 b=1 a:b", 1 },
		{ WITH(""), { 1, 1 }, "a=1 b=1", 2 },
		{ WITH("\"a\":\"b\",\"b\":\"a\",\"c.w\":\"a\""),
		  { 1, 1 },
		  "a=1 b=1 c.w=1 a:b b:a c.w:a",
		  1 },
		{ WITH("\"a\":\"a\",\"c\":\"absent\""), { 1, 2 }, "a=1 b=2 a:a c:absent", 2 },
		{ WITH("\"format\":\"a\""), { 1, 2 }, "a=1 b=2 format:a", 2 },
		{ "{\"__metadata__\":{\"a\":\"b\"}," ENTRY("a", "F32", "1,1", "0,4") "," ENTRY(
			  "b", "F32", "1", "4,8") "}",
		  { 1, 1 },
		  "a=1 b=1 a:b",
		  2 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		file_write("in", files[i].json, files[i].values, 8);
		ck_assert_ok(load("in", "m", TCOPY_SAME_DTYPE));
		ck_assert_str_eq(summarise("m"), files[i].summary);
		ck_assert_int_eq(rig_status("storages"), files[i].n_storages);
	}
}

TEST(a_note_that_names_a_tensor_adds_none_through_a_round_trip)
{
	file_write("in", WITH("\"target\":\"b\""), counting + 1, 8);
	ck_assert_ok(load("in", "m", TCOPY_SAME_DTYPE));
	ck_assert_str_eq(summarise("m"), "a=1 b=2 target:b");

	ck_assert_ptr_null(json_object_get(save_and_read("m")->header, "target"));
	ck_assert_ok(load("out.SafeTensors", "m", TCOPY_SAME_DTYPE));
	ck_assert_str_eq(summarise("m"), "a=1 b=2 target:b");
}

HOST_TEST(a_repeated_metadata_key_has_its_last_value)
{
	file_write("in",
	           WITH("\"c.w\":\"a\",\"x\":\"1\",\"c.w\":\"\",\"x\":\"2\",\"c.w\":\"b\",\"y\":"
	                "\"3\""),
	           counting + 1, 8);
	ck_assert_ok(load("in", "m", TCOPY_SAME_DTYPE));
	ck_assert_str_eq(summarise("m"), "a=1 b=2 c.w=2 c.w:b x:2 y:3");
}

TEST(a_tie_that_was_published_survives_a_save)
{
	tcopy_tensor base = rig_count_on(rig.device, 2);
	tcopy_entry entries[] = { { "a", rig_view(rig.client, base, SHAPE(1), NULL, 1) },
		                  { "b", rig_view(rig.client, base, SHAPE(1), NULL, 0) },
		                  { "c", rig_view(rig.client, base, SHAPE(1), NULL, 1) } };

	ck_assert_ok(tcopy_save(rig.client, "out.safetensors", entries, 3, NULL));
	ck_assert_ok(tcopy_delete_all(rig.client));
	ck_assert_ok(load("out.safetensors", "m", TCOPY_SAME_DTYPE));
	ck_assert_str_eq(summarise("m"), "a=1 b=0 c=1 format:pt c:a");
	ck_assert_int_eq(rig_status("storages"), 2);
}
