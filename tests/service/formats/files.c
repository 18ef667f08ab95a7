/* Loading and saving, through the library. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/service/formats/support.h"

static tcopy_tensor tensor_of(const float *values, int64_t count)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_FLOAT32, 1, &count);

	rig_write(rig.client, tensor, values);
	return tensor;
}

TEST(odd_shapes_and_dtypes_round_trip_bit_for_bit)
{
	static const struct {
		const char *key, *description;
		int begin, end;
	} tensors[] = {
		{ "bytes", "U8 [3]", 0, 3 },         { "scalar", "F32 []", 3, 7 },
		{ "empty", "F32 [0]", 7, 7 },        { "hollow", "F16 [3,0,2]", 7, 7 },
		{ "one", "U64 [1]", 7, 15 },         { "z", "C64 [1]", 15, 23 },
		{ "scales", "F8_E8M0 [2]", 23, 25 }, { "é:0", "F4 [2,4]", 25, 29 },
	};
	static const char data[] = "\x01\x02\x03\x01\x00\xa0\x7f\xff\xfe\xfd\xfc\xfb\xfa\xf9\xf8"
				   "real"
				   "imag"
				   "\x00\xff"
				   "\x21\x43\x65\x87";
	tcopy_tensor_info info = { .size = sizeof(info) };
	char json[1024] = "{\"__metadata__\":{\"note\":\"日本語\"}";
	const struct file *file;
	tcopy_bundle *bundle;
	tcopy_tensor nibbles;

	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
		const char *shape = strchr(tensors[i].description, ' ');

		sprintf(json + strlen(json),
		        ",\"%s\":{\"dtype\":\"%.*s\",\"shape\":%s,\"data_offsets\":[%d,%d]}%s",
		        tensors[i].key, (int)(shape - tensors[i].description),
		        tensors[i].description, shape, tensors[i].begin, tensors[i].end,
		        i + 1 < ARRAY_SIZE(tensors) ? "" : "}");
	}
	file_write("in", json, data, sizeof(data) - 1);
	ck_assert_ok(load("in", "m", TCOPY_SAME_DTYPE));

	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
	ck_assert_ok(tcopy_bundle_find(bundle, "é:0", &nibbles));
	ck_assert_ok(tcopy_describe(rig.client, nibbles, &info));
	ck_assert(info.dtype == TCOPY_FLOAT4_E2M1FN_X2 && info.shape[0] == 2 && info.shape[1] == 2);
	ck_assert_int_eq(strcmp(info.device, "cpu") == 0, strcmp(rig.device, "cpu") == 0);
	tcopy_bundle_close(bundle);

	file = save_and_read("m");
	ck_assert_uint_eq(file->n_data_bytes, sizeof(data) - 1);
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++)
		file_assert_tensor(file, tensors[i].key, tensors[i].description,
		                   data + tensors[i].begin, tensors[i].end - tensors[i].begin);
	ck_assert_pstr_eq(json_string_value(json_object_get(
				  json_object_get(file->header, "__metadata__"), "note")),
	                  "日本語");
}

TEST(a_file_without_tensors_round_trips)
{
	file_write("in", "{}", "", 0);
	ck_assert_ok(load("in", "m", TCOPY_SAME_DTYPE));
	ck_assert_uint_eq(json_object_size(save_and_read("m")->header), 0);
}

HOST_TEST(a_file_loads_under_the_extension_of_another_format)
{
	file_write("in.npy", PAIR, counting + 2, 8);
	ck_assert_ok(load("in.npy", "m", TCOPY_SAME_DTYPE));
	ck_assert_str_eq(summarise("m"), "w=2");
}

TEST(loading_casts_floating_tensors_only)
{
	struct {
		float w[2];
		int32_t ids[2];
	} data = { { 1.5F, -2 }, { 7, -8 } };
	const struct file *file;

	file_write("in", "{" ENTRY("w", "F32", "2", "0,8") "," ENTRY("ids", "I32", "2", "8,16") "}",
	           &data, sizeof(data));
	ck_assert_ok(load("in", "m", TCOPY_BFLOAT16));

	file = save_and_read("m");
	file_assert_tensor(file, "w", "BF16 [2]", (uint16_t[]){ 0x3fc0, 0xc000 }, 4);
	file_assert_tensor(file, "ids", "I32 [2]", data.ids, 8);
}

TEST(views_are_saved_as_their_logical_values)
{
	tcopy_tensor base = tensor_of(counting, 6);
	tcopy_entry entries[] = {
		{ "base", base },
		{ "alias", base },
		{ "slice", rig_view(rig.client, base, 1, (int64_t[]){ 2 }, (int64_t[]){ 3 }, 1) },
		{ "transpose",
		  rig_view(rig.client, base, 2, (int64_t[]){ 3, 2 }, (int64_t[]){ 1, 3 }, 0) },
		{ "broadcast",
		  rig_view(rig.client, base, 2, (int64_t[]){ 2, 2 }, (int64_t[]){ 0, 1 }, 4) },
	};
	const struct file *file;

	ck_assert_ok(tcopy_save(rig.client, "v.safetensors", entries, ARRAY_SIZE(entries), NULL));
	file = file_read("v.safetensors");
	file_assert_tensor(file, "base", "F32 [6]", counting, 24);
	file_assert_tensor(file, "alias", "F32 [6]", counting, 24);
	file_assert_tensor(file, "slice", "F32 [2]", (float[]){ 1, 4 }, 8);
	file_assert_tensor(file, "transpose", "F32 [3,2]", (float[]){ 0, 3, 1, 4, 2, 5 }, 24);
	file_assert_tensor(file, "broadcast", "F32 [2,2]", (float[]){ 4, 5, 4, 5 }, 16);
}

TEST(lazy_flags_are_applied_to_what_is_saved)
{
	tcopy_reinterpret_options options = { .size = sizeof(options),
		                              .dtype = TCOPY_COMPLEX64,
		                              .conjugate = true };
	tcopy_tensor base = tensor_of(counting, 6);
	tcopy_entry entries[] = { { .key = "conjugated" }, { .key = "negated" } };
	const struct file *file;

	ck_assert_ok(tcopy_reinterpret(rig.client, base, SHAPE(2), &options, &entries[0].tensor));
	options =
		(tcopy_reinterpret_options){ .size = sizeof(options), .offset = 1, .negate = true };
	ck_assert_ok(tcopy_reinterpret(rig.client, base, SHAPE(2), &options, &entries[1].tensor));

	ck_assert_ok(tcopy_save(rig.client, "f.safetensors", entries, 2, NULL));
	file = file_read("f.safetensors");
	file_assert_tensor(file, "conjugated", "C64 [2]", (float[]){ 0, -1, 2, -3 }, 16);
	file_assert_tensor(file, "negated", "F32 [2]", (float[]){ -1, -2 }, 8);

	/* One that goes in pieces, each of which is a view of its own. */
	entries[1].tensor = rig_view(rig.client, entries[1].tensor, SHAPE(5 * MIB), LIST(0), 0);
	ck_assert_ok(tcopy_save(rig.client, "f.npy", &entries[1], 1, NULL));
	ck_assert_str_eq(shell_ok("od -An -j128 -w4 -tf4 f.npy | tr -d ' '"), "-1\n*\n");
}

TEST(metadata_is_kept_whether_absent_empty_or_filled)
{
	static const char *const files[][2] = {
		{ PAIR, "w=0" },
		{ "{\"__metadata__\":{}," ENTRY("w", "F32", "2", "0,8") "}", "w=0" },
		{ "{" ENTRY("w", "F32", "2", "0,8") ",\"__metadata__\":{\"z\":\"\\n\",\"a\":\"\"}}",
		  "w=0 z:\n a:" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		file_write("in", files[i][0], counting, 8);
		ck_assert_ok(load("in", "m", TCOPY_SAME_DTYPE));
		save_and_read("m");
		ck_assert_ok(load("out.SafeTensors", "m", TCOPY_SAME_DTYPE));
		ck_assert_str_eq(summarise("m"), files[i][1]);
	}
}

TEST_LOOP(tensors_are_aligned_in_memory_wherever_the_file_has_them, 2)
{
	tcopy_load_options options = { .sharing = _i && rig_has_cuda() ? TCOPY_SHARING_IPC
		                                                       : TCOPY_SHARING_AUTO,
		                       .mode = 0640 };
	tcopy_mapping *mapping;
	tcopy_bundle *bundle;
	tcopy_tensor tensor;

	file_write("in", "{" ENTRY("b", "U8", "3", "0,3") "," ENTRY("x", "F32", "2", "3,11") "}",
	           (char *)counting + 1, 11);
	ck_assert_ok(load_with("in", "m", options));

	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
	ck_assert_ok(tcopy_bundle_find(bundle, "x", &tensor));
	ck_assert_floats(tensor, 1, 2);
	ck_assert_uint_eq(rig_describe(rig.client, tensor).mode, 0640);
	ck_assert(!options.sharing || rig_describe(rig.client, tensor).sharing == options.sharing);
	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	ck_assert_uint_eq((uintptr_t)tcopy_mapping_data(mapping) % 256, 0);
	tcopy_unmap(mapping);
	tcopy_bundle_close(bundle);
}

/* More tensors than a request holds, of which every other one is cast, and every 7th is empty. */
TEST(many_tensors_go_into_few_segments)
{
	enum {
		COUNT = 2500,
		LENGTH = 1000
	};
	int32_t(*data)[LENGTH] = calloc(COUNT, sizeof(*data));
	char *json = malloc(COUNT * 100), *end = json;
	const tcopy_entry *entries;
	tcopy_bundle *bundle;
	size_t n_rows = 0, n_entries;

	for (int i = 0; i < COUNT; i++) {
		size_t next = n_rows + (i % 7 > 0);

		end += sprintf(end, "%c" ENTRY("t%d", "%s", "%zu,%d", "%zu,%zu"), i ? ',' : '{', i,
		               i % 2 ? "F32" : "I32", next - n_rows, LENGTH, n_rows * sizeof(*data),
		               next * sizeof(*data));
		for (int j = 0; j < LENGTH; j++)
			memcpy(&data[n_rows][j],
			       i % 2 ? (void *)&(float){ (float)(i + j) } : &(int32_t){ i + j }, 4);
		n_rows = next;
	}
	memcpy(end, "}", 2);
	file_write("in", json, data, n_rows * sizeof(*data));
	ck_assert_ok(load("in", "m", TCOPY_FLOAT64));
	if (rig.on_gpu)
		ck_assert_int_le(rig_device_status(rig.device_name, "segments"), 3);
	else /* each reader's staging may have another */
		ck_assert_int_le(rig_device_status("cpu", "segments"), 3 + 3);

	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
	entries = tcopy_bundle_entries(bundle, &n_entries);
	ck_assert_uint_eq(n_entries, COUNT);
	for (int i = 0; i < COUNT; i++) {
		double values[LENGTH], expected[LENGTH];
		int64_t shape[] = { i % 7 > 0, LENGTH };
		tcopy_array array = rig_array(values, TCOPY_FLOAT64, 2, shape);

		for (int j = 0; j < LENGTH; j++)
			expected[j] = i + j;
		ck_assert_int_eq(rig_describe(rig.client, entries[i].tensor).dtype,
		                 i % 2 ? TCOPY_FLOAT64 : TCOPY_INT32);
		ck_assert_ok(tcopy_read(rig.client, &array, entries[i].tensor, NULL));
		ck_assert_bytes(values, expected, shape[0] * sizeof(values));
	}
	tcopy_bundle_close(bundle);
	free(json);
	free(data);
}

/* Each of the two matrices is larger than the buffer, and no multiple of it. */
TEST(tensors_larger_than_the_buffer_go_in_pieces)
{
	enum {
		ROWS = 2051,
		COLUMNS = 2053,
		COUNT = 2 * ROWS * COLUMNS
	};
	uint16_t *expected = malloc(COUNT * sizeof(*expected));
	tcopy_entry entry = { .key = "w" };
	float values[ROWS + 2 * COLUMNS + 8];

	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		values[i] = (float)(i % 251);
	for (size_t i = 0; i < COUNT; i++) {
		size_t index = i / COLUMNS / ROWS * 7 + i / COLUMNS % ROWS + i % COLUMNS * 2 + 1;

		/* These are exact in bfloat16: the upper half of the float. */
		memcpy(&expected[i], (char *)&values[index] + 2, 2);
	}
	entry.tensor = rig_view(rig.client, tensor_of(values, ARRAY_SIZE(values)), 3,
	                        (int64_t[]){ 2, ROWS, COLUMNS }, (int64_t[]){ 7, 1, 2 }, 1);

	ck_assert_ok(tcopy_save(rig.client, "big.safetensors", &entry, 1, NULL));
	ck_assert_ok(load("big.safetensors", "m", TCOPY_BFLOAT16));
	file_assert_tensor(save_and_read("m"), "w", "BF16 [2,2051,2053]", expected,
	                   COUNT * sizeof(*expected));
	ck_assert_ok(tcopy_unpublish(rig.client, "m"));
	free(expected);
}

TEST(a_failed_load_leaves_the_previous_version_and_nothing_else)
{
	static const char *const files[][2] = {
		{ "short", "cannot load 'short': the file is cut short" },
		{ "empty", "the file is empty" },
		{ "lfs", "a Git LFS pointer" },
		{ "page", "an HTML page" },
		{ "reply", "but JSON text" },
		{ "link", "a symbolic link to 'absent', which leads nowhere" },
		{ "pickle", "a pickle checkpoint" },
		{ "overlap", "tensors overlap" },
		{ "hole", "has a hole" },
		{ "long", "trailing bytes" },
		{ "boastful", "it should have 1099511627" },
		{ ".", "it is a folder" },
		{ "/dev/null", "not a regular file" },
		{ "absent", "No such file" },
	};
	tcopy_load_options to_bits = { .size = sizeof(to_bits), .dtype = TCOPY_BITS8 };
	char *status;

	file_write("good", PAIR, counting, 8);
	file_write("short", PAIR, counting, 7);
	file_write("mixed", "{" ENTRY("i", "I32", "1", "0,4") "," ENTRY("w", "F32", "1", "4,8") "}",
	           counting, 8);
	file_write("long", PAIR, counting, 9);
	file_write("overlap",
	           "{" ENTRY("a", "F32", "2", "0,8") "," ENTRY("b", "F32", "1", "4,8") "}",
	           counting, 8);
	file_write("hole", "{" ENTRY("w", "F32", "1", "4,8") "}", counting, 8);
	file_write("boastful", "{" ENTRY("w", "U8", "1099511627776", "0,1099511627776") "}",
	           counting, 8);
	text_write("lfs", "version https://git-lfs.github.com/spec/v1\n");
	text_write("page", "<!DOCTYPE html><title>404</title>");
	text_write("pickle", "\x80\x02}q(X.weight");
	text_write("reply", "{\r\n  \"error\": 404\r\n}");
	shell_ok(": > empty; ln -s absent link");
	ck_assert_ok(load("good", "m", TCOPY_SAME_DTYPE));

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		ck_assert_int_ne(load(files[i][0], "m", TCOPY_SAME_DTYPE), TCOPY_OK);
		ck_assert_contains(tcopy_last_error(), files[i][1]);
	}
	ck_assert_int_eq(tcopy_load(rig.client, "mixed", "m", &to_bits, NULL),
	                 TCOPY_ERROR_UNSUPPORTED);
	ck_assert_contains(tcopy_last_error(), "tensor 'w': float32 does not convert to bits8");

	ck_assert_ok(tcopy_report_status(rig.client, &status));
	assert_json(status, "storages", "1");
	free(status);
	file_assert_tensor(save_and_read("m"), "w", "F32 [2]", counting, 8);
}

TEST(a_bad_name_is_refused_before_the_file_is_opened)
{
	ck_assert_int_eq(load("absent", "a:b", TCOPY_SAME_DTYPE), TCOPY_ERROR_INVALID_ARGUMENT);
	ck_assert_contains(tcopy_last_error(), "'a:b'");
	ck_assert_int_eq(load(NULL, "m", TCOPY_SAME_DTYPE), TCOPY_ERROR_INVALID_ARGUMENT);
	ck_assert_contains(tcopy_last_error(), "path is NULL");
}

TEST(a_refused_save_says_why_and_makes_no_file)
{
	static const char *const saves[][3] = {
		{ "w.pt", "w", "use .safetensors" },
		{ "safetensors", "w", "use .safetensors" },
		{ "absent/w.safetensors", "w", "no file can be made in 'absent/'" },
		{ "w.safetensors", "__metadata__", "reserves that key" },
		{ "w.safetensors", "\xff", "not UTF-8" },
		{ "w.safetensors", NULL, "key is NULL" },
	};
	tcopy_entry entry = { .tensor = tensor_of(counting, 6) };

	for (size_t i = 0; i < ARRAY_SIZE(saves); i++) {
		entry.key = saves[i][1];
		ck_assert_int_ne(tcopy_save(rig.client, saves[i][0], &entry, 1, NULL), TCOPY_OK);
		ck_assert_contains(tcopy_last_error(), saves[i][2]);
	}
	ck_assert_int_eq(scratch_count_files(), 0);
}

TEST(a_saved_file_keeps_the_permissions_of_the_one_it_replaces)
{
	tcopy_entry entry = { "w", tensor_of(counting, 6) };
	struct stat status;

	shell_ok("echo old > w.safetensors; chmod 660 w.safetensors");
	ck_assert_ok(tcopy_save(rig.client, "w.safetensors", &entry, 1, NULL));

	file_assert_tensor(file_read("w.safetensors"), "w", "F32 [6]", counting, 24);
	ck_assert_int_eq(stat("w.safetensors", &status), 0);
	ck_assert_uint_eq(status.st_mode & 0777, 0660);
	ck_assert_int_eq(scratch_count_files(), 1);
}

static void save_as_another_user(tcopy_client *roots UNUSED)
{
	tcopy_client *client = rig_become(1001, &(gid_t){ 2000 });

	ck_assert_ok(tcopy_save(client, "member.safetensors", NULL, 0, NULL));
	ck_assert_ok(tcopy_save(client, "stranger.safetensors", NULL, 0, NULL));
}

ROOT_TEST(a_saved_file_keeps_its_owner_and_group_or_admits_nobody_new)
{
	rig_admit_all_users();
	shell_ok("chmod 777 . && for f in member root stranger; do echo >$f.safetensors; done && "
	         "chmod 660 *.safetensors && chown 1002:2000 *.safetensors && chgrp 2001 "
	         "stranger.*");

	rig_join(rig_spawn(save_as_another_user));
	ck_assert_ok(tcopy_save(rig.client, "root.safetensors", NULL, 0, NULL));
	ck_assert_str_eq(shell_ok("stat -c '%%u:%%g %%a %%s' *.safetensors"),
	                 "1001:2000 660 16\n1002:2000 660 16\n1001:1001 600 16\n");
}

HOST_TEST(a_name_that_is_too_long_is_refused_before_anything_is_written)
{
	char path[512];

	sprintf(path, "%0300d.safetensors", 0);
	ck_assert_refused(tcopy_save(rig.client, path, NULL, 0, NULL), TCOPY_ERROR_SYSTEM,
	                  "no file can have that name");
}

static void kill_self(int number UNUSED)
{
	raise(SIGKILL);
}

/* Gives the wait status of a process that saves 4 MiB where a file may have 1 MiB. */
static int save_without_room(void (*on_no_room)(int))
{
	tcopy_connect_options options = { .size = sizeof(options), .socket = rig.socket };
	tcopy_entry entry = { .key = "w" };
	tcopy_client *client;
	pid_t child = fork();
	int wait_status;

	if (child == 0) {
		if (tcopy_connect(&options, &client) != TCOPY_OK ||
		    tcopy_create(client, TCOPY_UINT8, 1, (int64_t[]){ 4 * MIB }, NULL,
		                 &entry.tensor) != TCOPY_OK)
			_exit(EXIT_FAILURE);
		signal(SIGXFSZ, on_no_room);
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MIB, MIB });
		_exit(tcopy_save(client, "w.safetensors", &entry, 1, NULL));
	}
	ck_assert_int_eq(waitpid(child, &wait_status, 0), child);
	return wait_status;
}

TEST(a_save_that_has_no_room_or_is_killed_leaves_the_old_file)
{
	file_write("w.safetensors", PAIR, counting, 8);

	ck_assert_int_eq(save_without_room(SIG_IGN), W_EXITCODE(TCOPY_ERROR_SYSTEM, 0));
	ck_assert_int_eq(scratch_count_files(), 1);
	ck_assert_int_eq(save_without_room(kill_self), W_EXITCODE(0, SIGKILL));
	file_assert_tensor(file_read("w.safetensors"), "w", "F32 [2]", counting, 8);
}
