/* What a dtype option does to a model. Each test runs as a load, and as a put. */
#include <stdio.h>

#include "src/base/text.h"
#include "tests/service/formats/support.h"

#define MAX_TENSORS 4
#define KEEP(...) .keep = ARGUMENTS(__VA_ARGS__), .n_keep = ARRAY_SIZE(ARGUMENTS(__VA_ARGS__)) - 1
#define KEEP_NONE .keep = ARGUMENTS("unused")

/* Each tensor is 8 bytes of zeros. One of the dtype TIED is tied to the first. */
#define TIED TCOPY_SAME_DTYPE
struct model {
	struct {
		const char *key;
		tcopy_dtype dtype;
	} tensors[MAX_TENSORS + 1];
};

static const char *const names_in_files[] = {
	[TCOPY_UINT8] = "U8",
	[TCOPY_UINT32] = "U32",
	[TCOPY_INT8] = "I8",
	[TCOPY_INT32] = "I32",
	[TCOPY_INT64] = "I64",
	[TCOPY_FLOAT16] = "F16",
	[TCOPY_FLOAT32] = "F32",
	[TCOPY_FLOAT8_E4M3FN] = "F8_E4M3",
	[TCOPY_FLOAT8_E5M2] = "F8_E5M2",
	[TCOPY_FLOAT8_E8M0FNU] = "F8_E8M0",
	[TCOPY_FLOAT4_E2M1FN_X2] = "F4",
};
static const int64_t zeros[MAX_TENSORS];

static void write_model(const char *path, const struct model *model)
{
	struct text ties = { "" };
	char entries[1024] = "", json[1400];
	int end = 0;

	for (size_t i = 0; model->tensors[i].key; i++) {
		tcopy_dtype dtype = model->tensors[i].dtype;

		if (dtype == TIED) {
			text_append(&ties, "\"%s\":\"%s\"", model->tensors[i].key,
			            model->tensors[0].key);
			continue;
		}
		sprintf(entries + strlen(entries), "," ENTRY("%s", "%s", "%d", "%d,%d"),
		        model->tensors[i].key, names_in_files[dtype],
		        dtype == TCOPY_FLOAT4_E2M1FN_X2 ? 16 : (int)(8 / tcopy_dtype_size(dtype)),
		        end, end + 8);
		end += 8;
	}
	sprintf(json, "{\"__metadata__\":{%s}%s}", ties.chars, entries);
	file_write(path, json, zeros, end);
}

static tcopy_status put_model(const struct model *model, tcopy_load_options how, bool has_keys)
{
	const char *keys[MAX_TENSORS];
	tcopy_put_options options = { .size = sizeof(options),
		                      .device = rig.device,
		                      .dtype = how.dtype,
		                      .floating_only = true,
		                      .keys = has_keys ? keys : NULL,
		                      .keep = how.keep,
		                      .n_keep = how.n_keep };
	tcopy_operand inputs[MAX_TENSORS] = { 0 };
	tcopy_tensor tensors[MAX_TENSORS];
	tcopy_entry entries[MAX_TENSORS];
	tcopy_array arrays[MAX_TENSORS];
	int64_t lengths[MAX_TENSORS];
	tcopy_status status;
	size_t count = 0;

	for (; model->tensors[count].key; count++) {
		size_t twin = model->tensors[count].dtype == TIED ? 0 : count;
		tcopy_dtype dtype = model->tensors[twin].dtype;

		keys[count] = model->tensors[count].key;
		lengths[count] = 8 / (int64_t)tcopy_dtype_size(dtype);
		arrays[count] = rig_array(&zeros[twin], dtype, 1, &lengths[count]);
		inputs[count] = (tcopy_operand){ .array = &arrays[count] };
	}
	status = tcopy_put(rig.client, inputs, count, &options, tensors);
	if (status != TCOPY_OK)
		return status;

	for (size_t i = 0; i < count; i++)
		entries[i] = (tcopy_entry){ keys[i], tensors[i] };
	ck_assert_ok(tcopy_publish(rig.client, "m", entries, count, NULL, NULL));
	return tcopy_delete_all(rig.client);
}

static tcopy_status cast(bool by_put, const struct model *model, tcopy_load_options how)
{
	if (by_put)
		return put_model(model, how, true);
	write_model("in", model);
	return load_with("in", "m", how);
}

static const char *published_dtypes(void)
{
	const tcopy_entry *entries;
	static struct text dtypes;
	tcopy_bundle *bundle;
	size_t count;

	dtypes = (struct text){ "" };
	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
	entries = tcopy_bundle_entries(bundle, &count);
	for (size_t i = 0; i < count; i++)
		text_append(&dtypes, " %s",
		            tcopy_dtype_name(rig_describe(rig.client, entries[i].tensor).dtype));
	tcopy_bundle_close(bundle);
	return dtypes.chars + 1;
}

static const tcopy_load_options to_bfloat16 = { .dtype = TCOPY_BFLOAT16 };
static const struct model scaled = { { { "q.weight", TCOPY_FLOAT8_E4M3FN },
	                               { "q.weight_scale", TCOPY_FLOAT32 },
	                               { "norm.weight", TCOPY_FLOAT32 } } };
static const struct model plain = { { { "wte.weight", TCOPY_FLOAT32 },
	                              { "h.0.ln.weight", TCOPY_FLOAT32 },
	                              { "lm_head.weight", TIED } } };

TEST_LOOP(a_quantised_model_is_cast_only_with_keep, 2)
{
	static const struct model models[] = {
		/* float8, as DeepSeek, ComfyUI and plain scripts spell it */
		{ { { "q.weight", TCOPY_FLOAT8_E4M3FN },
		    { "q.weight_scale_inv", TCOPY_FLOAT32 } } },
		{ { { "q.weight", TCOPY_FLOAT8_E5M2 }, { "q.scale_weight", TCOPY_FLOAT32 } } },
		{ { { "w", TCOPY_FLOAT8_E4M3FN }, { "scale", TCOPY_FLOAT32 } } },
		/* GPTQ and AWQ */
		{ { { "q.qweight", TCOPY_INT32 }, { "q.scales", TCOPY_FLOAT16 } } },
		/* bitsandbytes: 8 bits, 4 bits, and 4 bits stored as floats */
		{ { { "q.weight", TCOPY_INT8 }, { "q.SCB", TCOPY_FLOAT32 } } },
		{ { { "q.weight", TCOPY_UINT8 }, { "q.weight.absmax", TCOPY_FLOAT32 } } },
		{ { { "q.weight", TCOPY_FLOAT16 },
		    { "q.weight.quant_state.bitsandbytes__nf4", TCOPY_UINT8 } } },
		/* compressed-tensors */
		{ { { "q.weight_packed", TCOPY_INT32 }, { "q.weight_scale", TCOPY_FLOAT16 } } },
		{ { { "q.weight", TCOPY_INT8 }, { "q.weight_scale", TCOPY_FLOAT32 } } },
		/* MXFP4 and NVFP4 */
		{ { { "e.down_proj_blocks", TCOPY_UINT8 },
		    { "e.down_proj_scales", TCOPY_UINT8 } } },
		{ { { "q.weight", TCOPY_FLOAT4_E2M1FN_X2 },
		    { "q.exponents", TCOPY_FLOAT8_E8M0FNU } } },
		{ { { "q.weight", TCOPY_UINT8 }, { "q.weight_scale", TCOPY_FLOAT8_E4M3FN } } },
		/* MLX, quanto, and a table with its scale */
		{ { { "q.weight", TCOPY_UINT32 }, { "q.scales", TCOPY_FLOAT16 } } },
		{ { { "q.weight._data", TCOPY_UINT8 }, { "q.weight._scale", TCOPY_FLOAT32 } } },
		{ { { "table", TCOPY_UINT8 }, { "table_scale", TCOPY_FLOAT32 } } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		ck_assert_msg(cast(_i, &models[i], to_bfloat16) == TCOPY_ERROR_INVALID_ARGUMENT,
		              "cast model %zu", i);
		ck_assert_contains(tcopy_last_error(), "is quantised");
		ck_assert_contains(tcopy_last_error(), models[i].tensors[0].key);
	}
	ck_assert_int_eq(rig_status("storages"), 0);

	ck_assert_ok(cast(_i, &scaled, (tcopy_load_options){ 0 }));
	ck_assert_str_eq(published_dtypes(), "float8_e4m3fn float32 float32");
	ck_assert_ok(
		cast(_i, &scaled, (tcopy_load_options){ .dtype = TCOPY_BFLOAT16, KEEP("q.*") }));
	ck_assert_str_eq(published_dtypes(), "float8_e4m3fn float32 bfloat16");
	ck_assert_ok(cast(_i, &scaled, (tcopy_load_options){ .dtype = TCOPY_BFLOAT16, KEEP_NONE }));
	ck_assert_str_eq(published_dtypes(), "bfloat16 bfloat16 bfloat16");
}

TEST_LOOP(masks_indexes_and_learnt_scales_are_no_quantisation, 2)
{
	static const struct model models[] = {
		{ { { "logit_scale", TCOPY_FLOAT32 }, { "position_ids", TCOPY_INT64 } } },
		{ { { "attn.scale", TCOPY_FLOAT32 }, { "attn.bias", TCOPY_UINT8 } } },
		{ { { "b.layer_scale", TCOPY_FLOAT32 },
		    { "b.relative_position_index", TCOPY_INT32 } } },
		{ { { "a.norm.scale", TCOPY_FLOAT32 }, { "a.qkv.weight", TCOPY_FLOAT8_E4M3FN } } },
		{ { { "upscale.bias", TCOPY_FLOAT32 },
		    { "upscale.weight", TCOPY_FLOAT8_E4M3FN } } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		ck_assert_ok(cast(_i, &models[i], to_bfloat16));
		ck_assert_int_eq(strncmp(published_dtypes(), "bfloat16 ", 9), 0);
	}
}

TEST_LOOP(a_cast_is_not_quantisation, 2)
{
	static const tcopy_dtype dtypes[] = { TCOPY_INT8, TCOPY_UINT8, TCOPY_INT64, TCOPY_BOOL,
		                              TCOPY_FLOAT8_E8M0FNU };

	for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++)
		ck_assert_refused(
			cast(_i, &plain, (tcopy_load_options){ .dtype = dtypes[i], KEEP_NONE }),
			TCOPY_ERROR_INVALID_ARGUMENT, "a cast is not quantisation");
	ck_assert_int_eq(rig_status("storages"), 0);
}

TEST_LOOP(keeping_one_of_two_tied_keys_keeps_both_and_the_tie, 2)
{
	static const char *const patterns[][2] = { { "lm_head.*", "float32 float16 float32" },
		                                   { "wte.weight", "float32 float16 float32" },
		                                   { "*.[0-9].ln*", "float16 float32 float16" } };

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		ck_assert_ok(
			cast(_i, &plain,
		             (tcopy_load_options){ .dtype = TCOPY_FLOAT16, KEEP(patterns[i][0]) }));
		ck_assert_str_eq(published_dtypes(), patterns[i][1]);
		ck_assert_int_eq(rig_status("storages"), 2);
	}
}

TEST_LOOP(a_pattern_that_matches_nothing_is_refused, 2)
{
	static const char *const patterns[][2] = {
		{ "*norm*", "the keep pattern '*norm*' matches no key" },
		{ "wte*,*ln*", "with no commas" },
		{ "ln", "as '*ln*' does" },
		{ "wte.wieght", "did you mean 'wte.weight'?" },
		{ NULL, "keep[i] is NULL" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		ck_assert_refused(cast(_i, &plain,
		                       (tcopy_load_options){ .dtype = TCOPY_FLOAT16,
		                                             KEEP("wte*", patterns[i][0]) }),
		                  TCOPY_ERROR_INVALID_ARGUMENT, patterns[i][1]);
}

HOST_TEST(inputs_without_keys_are_judged_by_their_dtypes)
{
	ck_assert_refused(put_model(&scaled, to_bfloat16, false), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "input 0 is float8_e4m3fn, and input 1 may be its scale");
	ck_assert_refused(
		put_model(&plain, (tcopy_load_options){ .dtype = TCOPY_FLOAT16, KEEP("*") }, false),
		TCOPY_ERROR_INVALID_ARGUMENT, "have no keys");
	ck_assert_ok(put_model(&plain, to_bfloat16, false));
}

HOST_TEST(a_folder_that_says_it_is_quantised_is_cast_only_with_keep)
{
	static const char *const files[][3] = {
		{ "m/config.json", "{\"quantization_config\": {}}", "\"quantization_config\"" },
		{ "m/config.json",
		  "\xef\xbb\xbf{\"limit\": [NaN, -Infinity, 99999999999999999999], \"a\": "
		  "\"\\\"\",\r\n"
		  "\"text_config\": {\"quantization_config\": {\"bits\": 4}}}",
		  "\"quantization_config\"" },
		{ "m/hf_quant_config.json", "{}", "hf_quant_config.json" },
	};

	shell_ok("mkdir m");
	write_model("m/model.safetensors", &plain);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		text_write(files[i][0], files[i][1]);
		ck_assert_refused(load("m", "m", TCOPY_BFLOAT16), TCOPY_ERROR_INVALID_ARGUMENT,
		                  files[i][2]);
		ck_assert_refused(load("m/model.safetensors", "m", TCOPY_BFLOAT16),
		                  TCOPY_ERROR_INVALID_ARGUMENT, "is quantised");
		shell_ok("tcopyctl load m m && tcopyctl load m m --dtype bf16 --keep ''");
		ck_assert_str_eq(published_dtypes(), "bfloat16 bfloat16 bfloat16");
		shell_ok("tcopyctl load m m --dtype bf16 --keep 'wte*' --keep='*.ln.*' && rm %s",
		         files[i][0]);
		ck_assert_str_eq(published_dtypes(), "float32 float32 float32");
	}

	text_write("m/config.json", "{\"quantization_config\": null}");
	ck_assert_ok(load("m", "m", TCOPY_BFLOAT16));
	text_write("m/config.json", "");
	ck_assert_refused(load("m", "m", TCOPY_BFLOAT16), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "'config.json': the file is empty");
	text_write("m/config.json", "{\"n_layer\": 12, \"quantiz");
	ck_assert_refused(load("m", "m", TCOPY_BFLOAT16), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "'config.json': it is not valid JSON");
	ck_assert_ok(load("m", "m", TCOPY_SAME_DTYPE));
}
