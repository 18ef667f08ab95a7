#include "client/files/config.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/files/contents.h"
#include "client/files/input.h"
#include "client/files/wrong_format.h"

#define CONFIG_NAME "config.json"
#define WEIGHTS_KEY "transformers_weights"
/* Jansson's tree takes up to twenty times as much. */
#define MAX_CONFIG_BYTES (8 * MIB)

/* As transformers and diffusers, early compressed-tensors, and MLX write them. */
static const char *const quantisation_keys[] = { "quantization_config", "compression_config",
	                                         "quantization" };
/* AutoGPTQ, AutoAWQ and ModelOpt write files of their own. */
static const char *const quantisation_files[] = { "quantize_config.json", "quant_config.json",
	                                          "hf_quant_config.json" };

static bool has_file(const char *folder, const char *name)
{
	struct stat status;
	char *path;
	bool found;

	if (asprintf(&path, "%s/%s", folder, name) < 0)
		return false;
	found = lstat(path, &status) == 0;
	free(path);
	return found;
}

/* Gives the file with a NUL after it. The caller frees @textp whatever the result. */
static int read_text(const char *path, char **textp, struct error *error)
{
	struct input input;
	int r;

	if (input_open(&input, path, error) < 0)
		return -1;

	if (input.n_bytes > MAX_CONFIG_BYTES)
		r = error_set(error, ERROR_LIMIT, "it has %s, over the limit of %s",
		              text_size(input.n_bytes).chars, text_size(MAX_CONFIG_BYTES).chars);
	else if (!(*textp = calloc(input.n_bytes + 1, 1)))
		r = error_no_memory(error);
	else
		r = input_read(&input, 0, *textp, input.n_bytes, error);
	input_close(&input);
	return r;
}

/* Python writes NaN and Infinity, which are not JSON. Mamba's configurations have them. */
static void zero_non_finite_numbers(char *text)
{
	static const char *const words[] = { "NaN", "Infinity" };
	bool in_string = false;

	for (; *text; text++) {
		if (*text == '"')
			in_string = !in_string;
		else if (*text == '\\' && text[1])
			text++;
		for (size_t i = 0; !in_string && i < ARRAY_SIZE(words); i++) {
			if (strncmp(text, words[i], strlen(words[i])) == 0) {
				memset(text, ' ', strlen(words[i]));
				*text = '0';
			}
		}
	}
}

static json_t *parse(char *text, struct error *error)
{
	json_error_t syntax;
	json_t *root;

	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	zero_non_finite_numbers(text);
	root = json_loads(text, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &syntax);
	if (!root)
		error_format(error, ERROR_INVALID_ARGUMENT,
		             "it is not valid JSON in UTF-8, at line %d: %s", syntax.line,
		             text_quote(syntax.text).chars);
	return root;
}

static void note_quantisation(struct config *config, const json_t *object)
{
	for (size_t i = 0; i < ARRAY_SIZE(quantisation_keys) && !*config->quantisation.chars; i++)
		if (json_is_object(json_object_get(object, quantisation_keys[i])))
			text_append(&config->quantisation, CONFIG_NAME " has \"%s\"",
			            quantisation_keys[i]);
}

static int note_members(struct config *config, json_t *root, struct error *error)
{
	const char *weights = json_string_value(json_object_get(root, WEIGHTS_KEY));
	const json_t *part;
	const char *key;

	config->is_for_diffusers = json_object_get(root, "_diffusers_version") != NULL;
	note_quantisation(config, root);
	/* A model of several parts has a configuration for each, such as "text_config". */
	json_object_foreach(root, key, part)
		note_quantisation(config, part);

	config->weights = weights ? strdup(weights) : NULL;
	return weights && !config->weights ? error_no_memory(error) : 0;
}

int config_read(struct config *config, const char *folder, struct error *error)
{
	char *path, *text = NULL;
	json_t *root = NULL;
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(quantisation_files) && !*config->quantisation.chars; i++)
		if (has_file(folder, quantisation_files[i]))
			text_append(&config->quantisation, "it has a %s", quantisation_files[i]);
	if (!has_file(folder, CONFIG_NAME))
		return 0;
	if (asprintf(&path, "%s/" CONFIG_NAME, folder) < 0)
		return error_no_memory(error);

	if (read_text(path, &text, &config->problem) == 0)
		root = parse(text, &config->problem);
	if (root) {
		r = note_members(config, root, error);
	} else {
		error_format_prefix(&config->problem, "'" CONFIG_NAME "'");
		if (text && strstr(text, WEIGHTS_KEY)) {
			*error = config->problem;
			r = -1;
		}
	}
	json_decref(root);
	free(text);
	free(path);
	return r;
}

void config_deinit(struct config *config)
{
	free(config->weights);
	config->weights = NULL;
}
