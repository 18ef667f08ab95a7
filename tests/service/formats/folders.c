/* Hugging Face folders, and their indexes of shards. */
#include <stdio.h>

#include "tests/service/formats/support.h"

#define INDEX "model.safetensors.index.json"
#define FIRST "model-00001-of-00002.safetensors"
#define SECOND "model-00002-of-00002.safetensors"
#define MAP(weights) "{\"metadata\":{\"total_size\":8},\"weight_map\":{" weights "}}"
#define GOOD_MAP MAP("\"b\":\"" SECOND "\",\"w\":\"" FIRST "\"")
#define LOADED "b=4 w=1 format:pt"
#define FORMAT "\"__metadata__\":{\"format\":\"pt\"},"

/* The second shard has a stale w and an unlisted tensor, and two stray files have a w too. */
static void write_model(void)
{
	shell_ok("mkdir m");
	file_write("m/" FIRST, "{" FORMAT ENTRY("w", "F32", "1", "0,4") "}", counting + 1, 4);
	file_write("m/" SECOND,
	           "{" FORMAT ENTRY("w", "F32", "1", "0,4") "," ENTRY(
			   "b", "F32", "1", "4,8") "," ENTRY("x", "F32", "1", "8,12") "}",
	           counting + 3, 12);
	file_write("m/consolidated.safetensors", PAIR, counting, 8);
	file_write("m/model.safetensors", PAIR, counting, 8);
	text_write("m/" INDEX, GOOD_MAP);
}

static void check_loads(const char *path, const char *summary)
{
	ck_assert_ok(load(path, "m", TCOPY_SAME_DTYPE));
	ck_assert_str_eq(summarise("m"), summary);
}

static void check_refused(const char *path, const char *cause)
{
	ck_assert_msg(load(path, "m", TCOPY_SAME_DTYPE) != TCOPY_OK, "no error about %s", cause);
	ck_assert_contains(tcopy_last_error(), cause);
}

TEST(the_index_decides_each_tensor)
{
	write_model();
	check_loads("m", LOADED);
	check_loads("m/", LOADED);
	check_loads("m/" INDEX, LOADED);
	ck_assert_int_eq(rig_status("storages"), 2);
}

TEST(a_snapshot_of_the_hub_cache_loads_through_its_links)
{
	write_model();
	shell_ok("mkdir -p hub/blobs hub/snapshots/f00d && n=0 && for f in " INDEX " " FIRST
	         " " SECOND "; do "
	         "n=$((n + 1)); mv m/$f hub/blobs/$n; ln -s ../../blobs/$n hub/snapshots/f00d/$f; "
	         "done");
	check_loads("hub/snapshots/f00d", LOADED);
	check_loads("hub/snapshots/f00d/" INDEX, LOADED);
	check_refused("hub", "name one of the folders in snapshots");

	shell_ok("rm hub/blobs/3");
	ck_assert_refused(load("hub/snapshots/f00d", "m", TCOPY_SAME_DTYPE), TCOPY_ERROR_NOT_FOUND,
	                  "the shard '" SECOND
	                  "' is missing: it is a symbolic link to '../../blobs/3'");
	shell_ok("rm hub/blobs/1");
	check_refused("hub/snapshots/f00d", "link to '../../blobs/1', which leads nowhere");
}

TEST(an_index_loads_however_it_was_written)
{
	write_model();
	text_write("m/" INDEX,
	           "\xef\xbb\xbf\r\n{\r\n\t\"weight_map\" : {\r\n\t\t\"\\u0062\" : \".\\/" SECOND
	           "\" ,\r\n"
	           "\t\t\"w\":\"" FIRST
	           "\"\r\n\t},\r\n\t\"tool\": [1, {}], \"metadata\": null, \"n\": 1.5}\r\n");
	shell_ok("mv m/" INDEX " m/Model.SafeTensors.Index.JSON");
	check_loads("m", LOADED);
}

TEST(a_bad_index_or_shard_is_named_and_changes_nothing)
{
	static const char *const indexes[][2] = {
		{ MAP("\"w\":\"gone.safetensors\""), "the shard 'gone.safetensors' is missing" },
		{ MAP("\"b\":\"" FIRST "\""),
		  "puts tensor 'b' in the shard '" FIRST "', which does not have it" },
		{ MAP("\"w\":\"../outside\""),
		  "'../outside' is not a file inside the index's folder" },
		{ MAP("\"w\":\".//../outside\""), "not a file inside" },
		{ MAP("\"w\":\"/absent\""), "not a file inside" },
		{ MAP("\"w\":\"\""), "not a file inside" },
		{ MAP("\"w\":\".\""), "shard '.': it is a folder" },
		{ MAP("\"w\":\"short\""), "shard 'short': the file is cut short" },
		{ MAP("\"w\":7"), "the shard of tensor 'w' is not a string" },
		{ MAP("\"w\":\"" FIRST "\",\"w\":\"" SECOND "\""), "duplicate key 'w'" },
		{ MAP("\"w\":\"\\u001b[2J\""), "'\\x1b[2J'" },
		{ "{\"weight_map\":[]}", "weight_map is not a JSON object" },
		{ MAP(""), "or an empty one" },
		{ "{\"n_layer\":12}", "no \"weight_map\"" },
		{ "{\"weight_map\":{\"w\":\"mod", "not valid JSON at byte 23" },
		{ "version https://git-lfs.github.com/spec/v1\n",
		  "'" INDEX "': it is not an index but a Git LFS" },
		{ "", "the file is empty" },
	};

	write_model();
	file_write("outside", PAIR, counting, 8);
	file_write("m/short", PAIR, counting, 7);
	check_loads("m", LOADED);

	for (size_t i = 0; i < ARRAY_SIZE(indexes); i++) {
		text_write("m/" INDEX, indexes[i][0]);
		check_refused("m", indexes[i][1]);
	}
	ck_assert_str_eq(summarise("m"), LOADED);
	ck_assert_int_eq(rig_status("storages"), 2);
}

TEST(a_folder_without_an_index_needs_one_clear_candidate)
{
	static const char *const folders[][3] = {
		/* the model, other files, and the error if there is one */
		{ "model.safetensors", "extra.safetensors pytorch_model.bin", NULL },
		{ "Adapter.SAFETENSORS", "._Adapter.SAFETENSORS config.json", NULL },
		{ "model-00001-of-00001.safetensors", "", NULL },
		{ "a.safetensors", "b.safetensors",
		  "2 files that could be the model ('a.safetensors', 'b.safetensors')" },
		{ FIRST, "", "it has shards ('" FIRST "'), but no " INDEX },
		{ "pytorch_model.bin", "config.json", "only pickle weights" },
		{ "README.md", "", "a folder with no .safetensors file" },
	};

	file_write("good", PAIR, counting + 2, 8);
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		shell_ok("rm -rf m && mkdir m && cd m && cp ../good %s && touch . %s",
		         folders[i][0], folders[i][1]);
		if (folders[i][2])
			check_refused("m", folders[i][2]);
		else
			check_loads("m", "w=2");
	}
}

TEST(an_index_may_tie_weights)
{
	write_model();
	text_write("m/" INDEX,
	           "{\"metadata\":{\"head\":\"w\"},\"weight_map\":{\"w\":\"" FIRST "\"}}");
	check_loads("m", "w=1 head=1 head:w format:pt");
	ck_assert_int_eq(rig_status("storages"), 1);
}

HOST_TEST(the_first_value_of_a_metadata_key_wins)
{
	file_write("a",
	           "{\"__metadata__\":{\"y\":\"2\",\"x\":\"2\"}," ENTRY("a", "F32", "1", "0,4") "}",
	           counting, 4);
	file_write("b",
	           "{\"__metadata__\":{\"y\":\"3\",\"z\":\"3\"}," ENTRY("b", "F32", "1", "0,4") "}",
	           counting, 4);
	text_write(INDEX, "{\"weight_map\":{\"a\":\"a\",\"b\":\"b\"},\"metadata\":{\"x\":\"1\"}}");
	check_loads(".", "a=0 b=0 x:1 y:2 z:3");
}

HOST_TEST(tcopyctl_loads_more_shards_than_its_soft_descriptor_limit)
{
	char index[2048], *end = stpcpy(index, "{\"weight_map\":");

	for (int i = 0; i < 100; i++) {
		char name[16], json[128];

		sprintf(name, "s%d", i);
		sprintf(json, "{" ENTRY("%s", "F32", "1", "0,4") "}", name);
		file_write(name, json, counting, 4);
		end += sprintf(end, "%c\"%s\":\"%s\"", i ? ',' : '{', name, name);
	}
	stpcpy(end, "}}");
	text_write(INDEX, index);

	ck_assert_contains(shell("ulimit -n 64; tcopyctl load . m")->err, "descriptor limit of 64");
	shell_ok("ulimit -Sn 64; tcopyctl load . m");
	ck_assert_int_eq(rig_status("storages"), 100);
}
