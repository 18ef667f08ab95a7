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
	file_write("m/model.fp16.safetensors", PAIR, counting, 8);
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

#define UNET "diffusion_pytorch_model"

/* Each index has one shard of its own, and the value of each file's w is its place in @names. */
static void write_folder(const char *names)
{
	char name[64], shard[64], path[80], index[128];
	int length;

	shell_ok("rm -rf m && mkdir m");
	for (int i = 0; sscanf(names, "%63s%n", name, &length) == 1; i++, names += length) {
		sprintf(path, "m/%s", name);
		if (strstr(name, ".index.")) {
			sprintf(shard, "part%d-00001-of-00002.safetensors", i);
			sprintf(index, MAP("\"w\":\"%s\""), shard);
			text_write(path, index);
			sprintf(path, "m/%s", shard);
		}
		file_write(path, "{" ENTRY("w", "F32", "1", "0,4") "}", counting + i, 4);
	}
}

static tcopy_status load_variant(const char *path, const char *variant)
{
	return load_with(path, "m", (tcopy_load_options){ .variant = variant });
}

TEST(a_folder_gives_what_transformers_or_diffusers_would_take)
{
	static const char *const folders[][3] = {
		/* the files, the variant, and which of them is loaded */
		{ INDEX " model.safetensors", NULL, "w=1" },
		{ INDEX " pytorch_model.bin value_head.safetensors", NULL, "w=0" },
		{ "model.safetensors.index.fp16.json model.safetensors", NULL, "w=1" },
		{ "model.safetensors.index.fp16.json model.safetensors", "fp16", "w=0" },
		{ "model.safetensors.index.fp16.json model.fp16.safetensors " INDEX, "fp16",
		  "w=1" },
		{ "model.fp16.safetensors " INDEX, NULL, "w=1" },
		{ UNET ".safetensors " UNET ".safetensors.index.json", NULL, "w=1" },
		{ UNET ".safetensors.index.fp16.json " UNET ".safetensors", NULL, "w=1" },
		{ UNET ".fp16.safetensors " UNET ".safetensors", NULL, "w=1" },
		{ UNET ".fp16.safetensors " UNET ".safetensors", "fp16", "w=0" },
		{ UNET ".fp16.safetensors " UNET ".safetensors.index.fp16.json", "fp16", "w=1" },
		{ UNET ".safetensors " UNET ".safetensors.fp16.index.json", "fp16", "w=1" },
		/* Neither library takes these, but nothing else can be meant. */
		{ "model.fp16.safetensors", NULL, "w=0" },
		{ "vae.safetensors vae.ema.safetensors", "ema", "w=1" },
		{ "pytorch_model.bin pytorch_model.safetensors", NULL, "w=1" },
		{ "extra.safetensors consolidated.safetensors.index.json", NULL, "w=1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		write_folder(folders[i][0]);
		ck_assert_ok(load_variant("m", folders[i][1]));
		ck_assert_msg(strcmp(summarise("m"), folders[i][2]) == 0, "%s gave %s",
		              folders[i][0], summarise("m"));
	}

	write_folder(INDEX " model.safetensors");
	shell_ok("rm m/part*");
	check_loads("m", "w=1");
}

HOST_TEST(a_file_that_may_not_be_the_model_is_refused_with_both_names)
{
	static const char *const folders[][2] = {
		{ "pytorch_model.bin", "value_head.safetensors" },
		{ "pytorch_model.bin", "adapter_model.safetensors" },
		{ "pytorch_model.bin", "model.fp16.safetensors" },
		{ "pytorch_model-00001-of-00002.bin", "value_head.safetensors" },
		{ UNET ".bin", "lora.safetensors" },
		{ "tf_model.h5", "head.safetensors" },
		{ "model_index.json", "lora.safetensors" },
		{ SECOND, "value_head.safetensors" },
		{ "model.safetensors.index.fp16.json", "value_head.safetensors" },
		{ "vae.safetensors.index.fp16.json", "vae.safetensors" },
		{ "vae.safetensors.index.json", "vae.safetensors" },
	};
	char names[128];

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		sprintf(names, "%s %s", folders[i][0], folders[i][1]);
		write_folder(names);
		check_refused("m", folders[i][0]);
		check_refused("m", folders[i][1]);
	}

	/* Under a name of no library's, the larger file counts, unless it is a trainer's. */
	write_folder("adapter_model.safetensors");
	shell_ok("cd m && truncate -s 9999 optimizer.pt training_args.bin adapter_model.bin");
	check_loads("m", "w=0");
	shell_ok("truncate -s 9999 m/consolidated.00.pth");
	check_refused("m", "'consolidated.00.pth' rather than 'adapter_model.safetensors'");
	check_loads("m/adapter_model.safetensors", "w=0");
}

HOST_TEST(a_variant_that_is_not_there_is_refused)
{
	write_folder("model.safetensors model.fp16.safetensors");
	ck_assert_refused(load_variant("m", "bf16"), TCOPY_ERROR_NOT_FOUND,
	                  "variant 'bf16' (found 'model.fp16.safetensors', 'model.safetensors')");
	ck_assert_refused(load_variant("m/model.safetensors", "fp16"), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "it is a file");
	ck_assert_refused(load_variant("m", "*"), TCOPY_ERROR_INVALID_ARGUMENT, "no variant");
	ck_assert_refused(load_variant("m", ""), TCOPY_ERROR_INVALID_ARGUMENT, "no variant");

	shell_ok("tcopyctl load m m --variant fp16");
	ck_assert_str_eq(summarise("m"), "w=1");
}

HOST_TEST(a_configuration_may_choose_the_file)
{
	write_folder("model.safetensors " UNET ".safetensors other.safetensors");
	check_loads("m", "w=0");
	text_write("m/config.json", "{\"_diffusers_version\": \"0.30.0\"}");
	check_loads("m", "w=1");
	text_write("m/config.json", "{\"transformers_weights\": \"other.safetensors\"}");
	check_loads("m", "w=2");
	ctl_assert_fails("load m h --variant fp16", 1, "no variant 'fp16'");

	text_write("m/config.json", "{\"transformers_weights\": \"../m/other.safetensors\"}");
	check_refused("m", "outside it");
	text_write("m/config.json", "{\"transformers_weights\": \"other.safe");
	check_refused("m", "'config.json': it is not valid JSON");
}

HOST_TEST(a_hub_id_is_refused_with_the_way_to_load_it)
{
	ck_assert_refused(load("openai-community/gpt2", "m", TCOPY_SAME_DTYPE),
	                  TCOPY_ERROR_NOT_FOUND,
	                  "no file yet: run `hf download openai-community/gpt2`");
	check_refused("gpt2", "`hf download gpt2`");
	check_refused("Qwen/Qwen2.5-0.5B", "`hf download Qwen/Qwen2.5-0.5B`");
	check_refused("hf://google/flan-t5-small", "`hf download google/flan-t5-small`");

	for (const char *const *path = ARGUMENTS("./a", "/absent/b", "a/b/c", "a/b.safetensors");
	     *path; path++) {
		check_refused(*path, "No such file");
		ck_assert_ptr_null(strstr(tcopy_last_error(), "hub"));
	}
}

TEST(an_index_may_tie_weights)
{
	write_model();
	text_write("m/" INDEX,
	           "{\"metadata\":{\"lm.head\":\"w\"},\"weight_map\":{\"w\":\"" FIRST "\"}}");
	check_loads("m", "w=1 lm.head=1 lm.head:w format:pt");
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
