/* tcopyctl on resident models: waiting for them, loading them once, and listing them. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/ctl/ctl_terminal.h"
#include "tests/service/rig.h"

static void publish_with(const char *key, const tcopy_metadatum *metadata, size_t n_metadata)
{
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = metadata,
		                          .n_metadata = n_metadata };
	tcopy_entry entries[] = { { key, rig_count_on("cpu", 2) },
		                  { "b", rig_count_on("cpu", 300) } };

	ck_assert_ok(tcopy_publish(rig.client, "m", entries, 2, &options, NULL));
	ck_assert_ok(tcopy_delete_all(rig.client));
}

/* Until it has called exec, the child is a client too. */
static bool runs_tcopyctl(pid_t pid)
{
	const char *command = json_string_value(json_object_get(rig_client_row(pid), "command"));

	return command && strcmp(command, "tcopyctl") == 0;
}

static struct job *start_connected(const char *arguments)
{
	struct job *job = job_start(80, "", arguments);

	ck_assert_soon(runs_tcopyctl(job->pid));
	return job;
}

HOST_TEST(wait_ends_when_the_name_or_a_newer_version_comes)
{
	struct job *job = start_connected("wait m >out");

	publish_with("a", NULL, 0);
	ck_assert_int_eq(job_finish(job), 0);
	ck_assert_str_eq(shell_ok("cat out"), "1\n");
	ck_assert_soon(rig_status("clients") == 1);

	job = start_connected("wait m --newer-than ' 2 ' --timeout inf --json >out");
	publish_with("a", NULL, 0);
	ck_assert_ok(tcopy_unpublish(rig.client, "m"));
	publish_with("a", &(tcopy_metadatum){ "step", "70" }, 1);
	ck_assert_int_eq(job_finish(job), 0);
	assert_json(shell_ok("cat out"), NULL,
	            "{\"name\":\"m\",\"version\":3,\"tensors\":2,\"metadata\":{\"step\":\"70\"}}");
}

HOST_TEST(wait_says_what_was_missing_when_the_time_is_up)
{
	ctl_assert_fails("wait m --timeout 0", 1, "timed out after 0 s");
	ctl_assert_fails("wait m --timeout 0.01 --json", 1, "timed out after 0.01 s");
	ctl_assert_fails("wait m:a", 1, "'m:a'");

	publish_with("a", NULL, 0);
	ck_assert_str_eq(shell_ok("tcopyctl wait m --timeout 0"), "1\n");
	ctl_assert_fails("wait m --newer-than 1 --timeout 0.01", 1, "version 1");
}

HOST_TEST(a_signal_ends_a_wait)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct job *job = start_connected("wait m");

		kill(job->pid, numbers[i]);
		ck_assert_int_eq(job_finish(job), W_EXITCODE(0, numbers[i]));
		ck_assert_str_eq(job->screen, "");
		ck_assert_soon(rig_status("clients") == 1);
	}
}

static void write_model(void)
{
	file_write("m.safetensors",
	           "{\"__metadata__\":{\"step\":\"7\"},"
	           "\"w\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}",
	           (float[]){ 1.5F, -2 }, 8);
}

TEST(load_takes_a_folder_and_save_keeps_its_metadata)
{
	const struct file *file;

	write_model();
	shell_ok("mkdir 'my model' && mv m.safetensors 'my model/model.safetensors'");
	shell_ok("tcopyctl load 'my model/' m --dtype bf16 --device %s", rig.device);
	shell_ok("tcopyctl save m out.safetensors");
	file = file_read("out.safetensors");
	file_assert_tensor(file, "w", "BF16 [2]", (uint16_t[]){ 0x3fc0, 0xc000 }, 4);
	ck_assert_pstr_eq(json_string_value(json_object_get(
				  json_object_get(file->header, "__metadata__"), "step")),
	                  "7");
}

TEST(a_tensor_goes_through_a_npy_file)
{
	write_model();
	shell_ok("tcopyctl load m.safetensors m --device %s", rig.device);
	shell_ok("tcopyctl save m:w w.npy && tcopyctl save m W.NPY && cmp w.npy W.NPY");
	ck_assert_str_eq(shell_ok("head -c 6 w.npy"), "\x93NUMPY");
	shell_ok("tcopyctl load w.npy w --device %s", rig.device);
	assert_json(shell_ok("tcopyctl show w --json"), "values", "[1.5,-2.0]");

	publish_with("a", NULL, 0);
	ctl_assert_fails("save m both.npy", 1, ".safetensors");
}

HOST_TEST(load_publishes_only_over_the_version_that_it_expects)
{
	write_model();
	ctl_assert_fails("load m.safetensors m --if-version 1", 1, "absent");
	shell_ok("tcopyctl load m.safetensors m --if-version 0");
	ctl_assert_fails("load m.safetensors m --if-version 0", 1, "exists already");
	assert_json(shell_ok("tcopyctl load m.safetensors m --if-version 1 --json"), NULL,
	            "{\"name\":\"m\",\"version\":2}");
	ctl_assert_fails("load m.safetensors m --if-version 1", 1, "is at version 2");
}

TEST(of_many_who_load_once_one_loads)
{
	write_model();
	shell_ok("for i in 1 2 3 4 5 6; do tcopyctl load m.safetensors m --once --device %s --json "
	         ">$i.out & done; wait",
	         rig.device);
	ck_assert_str_eq(shell_ok("cat *.out | sort | uniq -c | tr -s ' '"),
	                 " 5 {\"name\": \"m\", \"version\": 1, \"loaded\": false}\n"
	                 " 1 {\"name\": \"m\", \"version\": 1, \"loaded\": true}\n");
}

HOST_TEST(load_once_leaves_the_name_to_the_holder_of_its_lock)
{
	tcopy_lock *lock;
	struct job *job;

	ctl_assert_fails("load absent.safetensors m --once", 1, "absent.safetensors");
	ck_assert_ok(tcopy_lock_acquire(rig.client, "m", NULL, &lock));
	ck_assert_soon(rig_status("clients") == 1);
	write_model();
	job = start_connected("load m.safetensors m --once");
	kill(job->pid, SIGINT);
	ck_assert_int_eq(job_finish(job), W_EXITCODE(0, SIGINT));

	job = start_connected("load m.safetensors m --once --json >out");
	ck_assert_ok(tcopy_load(rig.client, "m.safetensors", "m", NULL, NULL));
	tcopy_lock_release(lock);
	ck_assert_int_eq(job_finish(job), 0);
	assert_json(shell_ok("cat out"), "loaded", "false");
	ctl_assert_fails("load m.safetensors m --once --dtype bf16", 1,
	                 "dtype none, not 'bfloat16'");
}

HOST_TEST(ls_shows_a_bundle_with_its_version_and_metadata)
{
	publish_with("a", NULL, 0);
	ck_assert_contains(shell_ok("tcopyctl ls m"), "m: version 1, 2 tensors\n\nKEY ");

	publish_with("embed", (tcopy_metadatum[]){ { "format", "pt" }, { "trained on", "日本" } },
	             2);
	ck_assert_str_eq(shell_ok("tcopyctl ls m"),
	                 "m: version 2, 2 tensors\n"
	                 "\n"
	                 "METADATA    VALUE\n"
	                 "format      pt\n"
	                 "trained on  日本\n"
	                 "\n"
	                 "KEY    DTYPE    SHAPE  STRIDES  DEVICE     SIZE\n"
	                 "embed  float32  [2]    [1]      cpu         8 B\n"
	                 "b      float32  [300]  [1]      cpu     1.2 KiB\n");
}

HOST_TEST(long_text_does_not_stretch_a_table)
{
	char text[1025] = "";
	const char *out;

	memset(text, 'x', sizeof(text) - 1);
	publish_with(text, &(tcopy_metadatum){ "config", text }, 1);
	out = shell_ok("tcopyctl ls m");
	ck_assert_contains(out, text);
	ck_assert_contains(out, "xx...\n\nKEY  DTYPE");
	ck_assert_contains(out, "\nb    float32");
	ck_assert_contains(shell_ok("tcopyctl wait m --json"), text);
}

HOST_TEST(metadata_never_reaches_a_terminal_raw)
{
	/* With U+009B, which is a CSI, and U+202E, which reverses the text up to U+202C. */
	const tcopy_metadatum metadatum = { "\x1b]0;k\a",
		                            "a\r\nb\xc2\x9b\xe2\x80\xaez\xe2\x80\xac" };
	const char *out;

	publish_with("a", &metadatum, 1);
	ck_assert_contains(
		shell_ok("LC_ALL=C tcopyctl ls m"),
		"\\x1b]0;k\\x07  a\\x0d\\x0ab\\xc2\\x9b\\xe2\\x80\\xaez\\xe2\\x80\\xac\n");

	out = shell_ok("tcopyctl wait m --json");
	ck_assert_msg(!strpbrk(out, "\x1b\a\r\x9b\xae"), "%s", out);
	assert_json(out, "metadata",
	            "{\"\\u001B]0;k\\u0007\":\"a\\r\\nb\xc2\x9b\xe2\x80\xaez\xe2\x80\xac\"}");
}

TEST(update_takes_a_files_tensors_and_removes_keys)
{
	const char *tied = "{\"__metadata__\":{\"head.w\":\"a\",\"step\":\"1\"},"
			   "\"a\":{\"dtype\":\"F64\",\"shape\":[1],\"data_offsets\":[0,8]},"
			   "\"bias\":{\"dtype\":\"F64\",\"shape\":[1],\"data_offsets\":[8,16]}}";
	const char *changes = "{\"__metadata__\":{\"step\":\"2\"},"
			      "\"a\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[0,4]},"
			      "\"new\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[4,8]}}";
	const struct file *file;

	file_write("model", tied, (double[]){ 1, 2 }, 16);
	file_write("changes", changes, (float[]){ 7, 8 }, 8);
	shell_ok("tcopyctl load model m --mode 640 --device %s", rig.device_name);
	assert_json(shell_ok("tcopyctl update changes m --if-version 1 --json"), "version", "2");
	assert_json(shell_ok("tcopyctl show m:head.w --json"), "values", "[7.0]");
	ck_assert_contains(shell_ok("tcopyctl show m:new"), rig.device_name);
	ck_assert_contains(shell_ok("tcopyctl show m:new"), "640");

	ctl_assert_fails("update changes m --if-version 1", 1, "at version 2, not 1");
	ctl_assert_fails("update changes m --remove bais", 1, "did you mean 'bias'?");
	ctl_assert_fails("update changes absent", 1, "no name 'absent'");
	ctl_assert_fails("update m", 2, "a file and a name, or a name and --remove");
	ctl_assert_fails("update m --remove a --dtype bf16", 2, "--dtype needs a file");
	shell_ok(
		"tcopyctl update m --remove head.w --remove bias && tcopyctl save m m.safetensors");
	file = file_read("m.safetensors");
	file_assert_tensor(file, "a", "F64 [1]", &(double){ 7 }, 8);
	file_assert_tensor(file, "new", "F32 [1]", &(float){ 8 }, 4);
	assert_json(shell_ok("tcopyctl wait m --json"), NULL,
	            "{\"name\":\"m\",\"version\":3,\"tensors\":2,\"metadata\":{\"step\":\"2\"}}");

	shell_ok("tcopyctl update changes m --keep a");
	assert_json(shell_ok("tcopyctl show m:a --json"), "dtype", "\"float32\"");
}

TEST(a_files_tied_keys_lose_no_digits_to_each_others_dtypes)
{
	const char *model = "{\"a\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[8,12]},"
			    "\"head.w\":{\"dtype\":\"F64\",\"shape\":[1],\"data_offsets\":[0,8]}}";
	const char *tied = "{\"__metadata__\":{\"head.w\":\"a\"},"
			   "\"a\":{\"dtype\":\"F64\",\"shape\":[1],\"data_offsets\":[0,8]}}";
	const struct file *file;

	file_write("model", model, (float[3]){ 0 }, 12);
	file_write("changes", tied, &(double){ 0.1 }, 8);
	shell_ok("tcopyctl load model m --device %s", rig.device_name);
	shell_ok("tcopyctl update changes m && tcopyctl save m m.safetensors");
	file = file_read("m.safetensors");
	file_assert_tensor(file, "a", "F32 [1]", &(float){ 0.1F }, 4);
	file_assert_tensor(file, "head.w", "F64 [1]", &(double){ 0.1 }, 8);
}
