/* tcopyctl's commands and what they print. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/base/util.h"
#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

/* Publishes @count elements as @name:@key. */
static void publish(const char *name, const char *key, tcopy_dtype dtype, const void *values,
                    int64_t count)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	tcopy_array array = { .size = sizeof(array),
		              .data = (void *)values,
		              .dtype = dtype,
		              .rank = 1,
		              .shape = &count };
	tcopy_entry entry = { .key = key };

	ck_assert_ok(tcopy_create(rig.client, dtype, 1, &count, &options, &entry.tensor));
	ck_assert_ok(tcopy_write(rig.client, entry.tensor, &array, NULL));
	ck_assert_ok(tcopy_publish(rig.client, name, &entry, 1, NULL, NULL));
	ck_assert_ok(tcopy_delete_all(rig.client));
}

TEST(a_tensor_is_viewed_converted_saved_and_loaded)
{
	publish("m", "w:0", TCOPY_FLOAT32, (float[]){ 0, 1, 2, 3, 4, 5 }, 6);
	ck_assert_str_eq(shell_ok("tcopyctl reinterpret m:w:0 t --shape 3,2 --strides 1,3"), "");
	shell_ok("tcopyctl create b --shape 3,2 --dtype BF16 --device %s", rig.device);
	shell_ok("tcopyctl copy t b && tcopyctl save b b.safetensors");
	file_assert_tensor(file_read("b.safetensors"), "tensor", "BF16 [3,2]",
	                   (uint16_t[]){ 0, 0x4040, 0x3f80, 0x4080, 0x4000, 0x40a0 }, 12);

	assert_json(shell_ok("tcopyctl load b.safetensors b --dtype float32 --json"), "version",
	            "2");
	assert_json(shell_ok("tcopyctl --json show b"), "values",
	            "[[0.0,3.0],[1.0,4.0],[2.0,5.0]]");
	ck_assert_contains(shell_ok("tcopyctl show b"),
	                   "[[0.0, 3.0],\n [1.0, 4.0],\n [2.0, 5.0]]\n");

	ctl_assert_fails("copy b m", 1, "[3,2]");
	shell_ok("tcopyctl copy b m --reshape && tcopyctl save m:w:0 m.safetensors");
	file_assert_tensor(file_read("m.safetensors"), "w:0", "F32 [6]",
	                   (float[]){ 0, 3, 1, 4, 2, 5 }, 24);
}

TEST(a_view_is_writable_and_may_change_the_dtype)
{
	publish("a", "w", TCOPY_UINT8, (uint8_t[]){ 1, 2, 3, 4 }, 4);
	shell_ok("tcopyctl reinterpret a tail --shape '' --offset 1 --dtype uint16");
	assert_json(shell_ok("tcopyctl show tail --json"), "values", "1027");
	shell_ok("tcopyctl create zero --shape '' --dtype uint16 && tcopyctl copy zero tail");
	assert_json(shell_ok("tcopyctl show a --json"), "values", "[1,2,0,0]");
	ctl_assert_fails("reinterpret a b --shape 5", 1, "out of bounds");
}

TEST(reports_list_names_tensors_and_devices)
{
	const char *device = strcmp(rig.device, "cpu") == 0 ? "cpu" : "cuda:0";
	char expected[256];

	shell_ok("tcopyctl create 日本 --shape 2,3 --device %s", device);
	shell_ok("tcopyctl create abc --shape 512");
	ck_assert_str_eq(shell_ok("tcopyctl ls"), "NAME  VERSION  TENSORS     SIZE\n"
	                                          "abc         1        1  2.0 KiB\n"
	                                          "日本        1        1     24 B\n");
	sprintf(expected,
	        "[{\"key\":\"tensor\",\"dtype\":\"float32\",\"shape\":[2,3],\"strides\":[3,1],"
	        "\"offset\":0,\"device\":\"%s\",\"bytes\":24}]",
	        device);
	assert_json(shell_ok("tcopyctl ls 日本 --json"), NULL, expected);
	ck_assert_contains(shell_ok("tcopyctl ls 日本"), "tensor  float32  [2,3]  [3,1]");
	assert_json(shell_ok("tcopyctl status --json"), "names", "2");
	ck_assert_contains(shell_ok("tcopyctl status"), "storages  2\n");
	ck_assert_contains(shell_ok("tcopyctl devices"), device);
}

TEST(delete_goes_on_after_a_missing_name)
{
	shell_ok("for name in a b c d; do tcopyctl create $name --shape 1; done");
	ctl_assert_fails("delete a absent b", 1, "'absent'");
	assert_json(shell_ok("tcopyctl delete --all --json"), "deleted", "[\"c\",\"d\"]");
	assert_json(shell_ok("tcopyctl ls --json"), NULL, "[]");
	assert_json(shell_ok("tcopyctl status --json"), "storages", "0");
}

TEST(show_leaves_its_own_handles_out_of_the_refcount)
{
	tcopy_entry tied[] = { { .key = "a" }, { .key = "b" } };

	ck_assert_ok(tcopy_create(rig.client, TCOPY_BOOL, 0, NULL, NULL, &tied[0].tensor));
	tied[1].tensor = tied[0].tensor;
	ck_assert_ok(tcopy_publish(rig.client, "m", tied, 2, NULL, NULL));
	assert_json(shell_ok("tcopyctl show m:a --json"), "refcount", "3");
	ck_assert_ok(tcopy_delete_all(rig.client));
	assert_json(shell_ok("tcopyctl show m:a --json"), "refcount", "2");
	ctl_assert_fails("show m", 1, "2 tensors");
	ctl_assert_fails("show m:c", 1, "'c'");
}

TEST(show_prints_an_ipc_handle_where_there_is_one)
{
	bool on_gpu = strcmp(rig.device, "cpu") != 0;

	shell_ok("tcopyctl create a --shape 4 --device %s --sharing %s", rig.device,
	         on_gpu ? "IPC" : "Auto");
	shell_ok("tcopyctl reinterpret a b --shape 2 --offset 2");
	ck_assert_int_eq(strstr(shell_ok("tcopyctl show b"), "IPC offset  8\n") != NULL, on_gpu);
}

TEST(show_prints_every_kind_of_element)
{
	const struct {
		tcopy_dtype dtype;
		const void *values;
		const char *text, *json;
	} pairs[] = {
		{ TCOPY_BOOL, (uint8_t[]){ 0, 2 }, "[false,  true]", "[false, true]" },
		{ TCOPY_INT8, (int8_t[]){ -128, 127 }, "[-128,  127]", "[-128, 127]" },
		{ TCOPY_UINT64, (uint64_t[]){ 0, UINT64_MAX }, " 0, 18446744073709551615]",
		  "[0, 18446744073709551615]" },
		{ TCOPY_FLOAT32, (float[]){ NAN, -INFINITY }, "[ nan, -inf]",
		  "[\"nan\", \"-inf\"]" },
		{ TCOPY_FLOAT32, (float[]){ 0.1F, 100 }, "[  0.1, 100.0]", "[0.1, 100.0]" },
		{ TCOPY_FLOAT64, (double[]){ -0.0, 1e300 }, "[  -0.0, 1e+300]", "[-0.0, 1e+300]" },
		{ TCOPY_FLOAT16, (uint16_t[]){ 0x3e00, 0xc000 }, "[ 1.5, -2.0]", "[1.5, -2.0]" },
		{ TCOPY_COMPLEX64, (float[]){ 2, 5, 2, -5 }, "[2.0+5.0j, 2.0-5.0j]",
		  "[[2.0, 5.0], [2.0, -5.0]]" },
		{ TCOPY_BITS16, (uint16_t[]){ 1, 0xbeef }, "[0x0001, 0xbeef]",
		  "[\"0x0001\", \"0xbeef\"]" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		const char *out;

		publish("a", "w", pairs[i].dtype, pairs[i].values, 2);
		out = shell_ok("tcopyctl show a && tcopyctl show a --json");
		ck_assert_contains(out, pairs[i].text);
		ck_assert_contains(out, pairs[i].json);
	}
}

TEST(show_abridges_and_reads_only_what_it_prints)
{
	int16_t values[1001];
	const char *out;

	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		values[i] = (int16_t)i;
	publish("a", "w", TCOPY_INT16, values, ARRAY_SIZE(values));
	assert_json(shell_ok("tcopyctl show a --json"), "values", "[0,1,2,\"...\",998,999,1000]");

	shell_ok("tcopyctl reinterpret a b --shape 1000");
	assert_json(shell_ok("tcopyctl show b --json"), "abridged", "false");
	shell_ok("tcopyctl reinterpret a b --shape 3,0,2");
	assert_json(shell_ok("tcopyctl show b --json"), "values", "[]");

	shell_ok("tcopyctl reinterpret a b --shape 1000000000000,2 --strides 0,7");
	out = shell_ok("tcopyctl show b");
	ck_assert_contains(out, "[0, 7],\n ...,\n [0, 7],\n [0, 7],\n [0, 7]]\n");

	shell_ok("tcopyctl reinterpret a b --shape $(printf 3,%%.0s $(seq 32)) "
	         "--strides $(printf 1,%%.0s $(seq 32))");
	assert_json(shell_ok("tcopyctl show b --json"), "abridged", "true");
}

TEST(control_characters_never_come_out_raw)
{
	static const char *const lines[] = { "ls m",
		                             "ls m --json",
		                             "show m",
		                             "show m --json",
		                             "show 'm:\x1b\xc2\x9b\x7f\xff'",
		                             "'\x1b\xc2\x9b\x7f\xff'" };

	publish("m", "a\x1b[2J\xc2\x9b\x7f", TCOPY_UINT8, "x", 1);
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		const char *out = shell("tcopyctl %s 2>&1", lines[i])->out;

		ck_assert_msg(strstr(out, "\\x1b") || strstr(out, "\\u001B"), "%s", out);
		ck_assert_msg(!strpbrk(out, "\x1b\x9b\x7f\xff"), "line %zu", i);
	}
	assert_json(shell_ok("tcopyctl show m --json"), "key", "\"a\\u001B[2J\xc2\x9b\x7f\"");
}
