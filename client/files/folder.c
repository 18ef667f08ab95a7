#include "client/files/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "client/files/contents.h"
#include "client/files/shards.h"

#define MAX_NAMED 4
#define MAX_VARIANT_BYTES 64

#define ANY_INDEX "*.safetensors?(.*).index?(.*).json"
#define ANY_SHARD "*-+([0-9])-of-+([0-9])?(.*).safetensors"
#define PICKLES "*.bin|*.pt|*.pth|*.ckpt"
#define OTHER_FORMATS "*.gguf|*.h5|*.msgpack|*.onnx|*.npz"
/* What the libraries load when a folder has no safetensors file of theirs. */
#define OTHER_MODELS                                                                          \
	"@(?(diffusion_)pytorch_model*.bin?(.index*.json)|tf_model*.h5|*flax_model*.msgpack|" \
	"model_index.json)"
#define TRAINING_STATE "@(optimizer|scheduler|scaler|rng_state|training_args)*"

struct folder {
	const char *path;
	struct dirent **entries;
	int n_entries;
};

struct matches {
	int count;
	const char *first;
	struct text names;
};

/* A variant's name goes between the two, after a dot. */
struct spelt_name {
	const char *start, *end;
};

/* Each library's order. transformers takes a whole file before an index, and diffusers after. */
static const struct spelt_name library_names[2][3] = {
	{ { "model", ".safetensors" }, { "model.safetensors.index", ".json" } },
	{ { "diffusion_pytorch_model.safetensors.index", ".json" },
	  { "diffusion_pytorch_model.safetensors", ".index.json" },
	  { "diffusion_pytorch_model", ".safetensors" } },
};

static const struct {
	const char *pattern;
	const char *explanation;
} dead_ends[] = {
	{ "@(" PICKLES ")", "it has no safetensors file, only pickle weights, which only Python "
	                    "can run: convert them to safetensors first" },
	{ "@(" OTHER_FORMATS ")",
	  "its weights are in another format: convert them to safetensors first" },
	{ "*.npy", "a folder of .npy files is no model: name one of them" },
	{ "snapshots",
	  "it holds all the cached revisions of a model: name one of the folders in snapshots" },
	{ "model_index.json", "it holds a pipeline of several models: name the folder of one" },
};

/* Hidden files never match: copies from macOS have a "._model.safetensors" beside the real one. */
static bool is_like(const char *name, const char *pattern)
{
	return *name != '.' && fnmatch(pattern, name, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

bool folder_is_model_name(const char *name)
{
	return is_like(name, "?(diffusion_pytorch_)model?([-.]*).@(safetensors|json)");
}

static bool is_shard(const char *name)
{
	return is_like(name, ANY_SHARD) && !is_like(name, "*-of-*(0)1.*");
}

static void matches_add(struct matches *matches, const char *name)
{
	if (matches->count++ == 0)
		matches->first = name;
	if (matches->count <= MAX_NAMED)
		text_append(&matches->names, "%s%s", matches->count > 1 ? ", " : "",
		            text_quote(name).chars);
	else if (matches->count == MAX_NAMED + 1)
		text_append(&matches->names, " and more");
}

static struct matches match(const struct folder *folder, const char *pattern)
{
	struct matches matches = { 0 };

	for (int i = 0; i < folder->n_entries; i++)
		if (is_like(folder->entries[i]->d_name, pattern))
			matches_add(&matches, folder->entries[i]->d_name);
	return matches;
}

static struct matches match_spelt(const struct folder *folder, struct spelt_name name,
                                  const char *variant)
{
	struct text pattern = { "" };

	text_append(&pattern, "%s%s%s%s", name.start, variant ? "." : "", variant ? variant : "",
	            name.end);
	return match(folder, pattern.chars);
}

static struct matches match_libraries(const struct folder *folder, const struct config *config,
                                      const char *variant)
{
	struct matches matches = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(library_names); i++) {
		const struct spelt_name *names = library_names[config->is_for_diffusers ? !i : i];

		for (size_t k = 0; k < ARRAY_SIZE(*library_names) && matches.count == 0; k++)
			if (names[k].start)
				matches = match_spelt(folder, names[k], variant);
	}
	return matches;
}

static bool have_same_stem(const char *a, const char *b)
{
	size_t length = strrchr(a, '.') - a;

	return strncasecmp(a, b, length + 1) == 0;
}

/*
 * The indexes and the whole files. Shards may have any names, so beside an index of no variant, a
 * file counts only if it has the index's own name.
 */
static struct matches match_candidates(const struct folder *folder)
{
	struct matches plain = match(folder, "*.safetensors.index.json");
	struct matches matches = plain.count > 0 ? plain : match(folder, ANY_INDEX);

	for (int i = 0; i < folder->n_entries; i++) {
		const char *name = folder->entries[i]->d_name;

		if (is_like(name, "*.safetensors") &&
		    (plain.count > 0 ? have_same_stem(name, plain.first)
		                     : !is_like(name, ANY_SHARD) ||
		                               (matches.count == 0 && !is_shard(name))))
			matches_add(&matches, name);
	}
	return matches;
}

static int64_t size_of(const struct folder *folder, const char *name)
{
	struct stat status;
	int64_t n_bytes;
	char *path;

	if (asprintf(&path, "%s/%s", folder->path, name) < 0)
		return 0;
	n_bytes = stat(path, &status) == 0 ? status.st_size : 0;
	free(path);
	return n_bytes;
}

/* Whether @other is more likely to be the model than @name is, and is not its unconverted self. */
static bool outranks(const struct folder *folder, const char *other, const char *name)
{
	if (is_like(other, OTHER_MODELS))
		return !is_like(name, "pytorch_model?(-*).safetensors?(.index.json)") &&
		       !have_same_stem(other, name);
	if (is_like(name, ANY_INDEX) || folder_is_model_name(name))
		return false;
	return is_shard(other) ||
	       (is_like(other, "@(" PICKLES "|" OTHER_FORMATS ")") &&
	        !is_like(other, TRAINING_STATE) && !have_same_stem(other, name) &&
	        size_of(folder, other) > size_of(folder, name));
}

/* A head or an adapter beside a model that tcopy cannot read must not pass for that model. */
static int check_is_the_model(const struct folder *folder, const char *name, struct error *error)
{
	for (int i = 0; i < folder->n_entries; i++) {
		const char *other = folder->entries[i]->d_name;

		if (outranks(folder, other, name))
			return damaged(
				error,
				"its model seems to be %s rather than %s: %s, or name the file "
				"that you mean",
				text_quote(other).chars, text_quote(name).chars,
				is_shard(other) ? "add the index of the shards"
				: is_like(other, "model_index.json")
					? "name the folder of one of the pipeline's models"
					: "convert it to safetensors");
	}
	return 0;
}

static int refuse_as_empty(const struct folder *folder, struct error *error)
{
	struct matches shards = match(folder, ANY_SHARD);

	if (shards.count > 0)
		return error_set(error, ERROR_NOT_FOUND,
		                 "it has shards (%s), but no model.safetensors.index.json",
		                 shards.names.chars);

	for (size_t i = 0; i < ARRAY_SIZE(dead_ends); i++) {
		struct matches matches = match(folder, dead_ends[i].pattern);

		if (matches.count > 0)
			return damaged(error, "%s (found %s)", dead_ends[i].explanation,
			               matches.names.chars);
	}
	return error_set(
		error, ERROR_NOT_FOUND,
		"it is a folder with no .safetensors file and no model.safetensors.index.json");
}

static int refuse_variant(const struct folder *folder, const char *variant, struct error *error)
{
	struct matches found = { 0 };

	for (int i = 0; i < folder->n_entries; i++) {
		const char *name = folder->entries[i]->d_name;

		if (is_like(name, "@(" ANY_INDEX "|*.safetensors)") && !is_shard(name))
			matches_add(&found, name);
	}
	if (found.count == 0)
		return refuse_as_empty(folder, error);
	return error_set(error, ERROR_NOT_FOUND,
	                 "it has no safetensors weights of the variant %s (found %s)",
	                 text_quote(variant).chars, found.names.chars);
}

static struct matches match_variant(const struct folder *folder, const char *variant)
{
	struct matches matches =
		match_spelt(folder, (struct spelt_name){ "*.safetensors.index", ".json" }, variant);

	if (matches.count > 0)
		return matches;
	matches = match_spelt(folder, (struct spelt_name){ "*", ".safetensors" }, variant);
	return matches.count > 0 && is_shard(matches.first) ? (struct matches){ 0 } : matches;
}

static int choose(const struct folder *folder, const struct config *config, const char *variant,
                  const char **namep, struct error *error)
{
	struct matches matches = match_libraries(folder, config, variant);
	bool is_guess = matches.count == 0;

	if (is_guess)
		matches = variant ? match_variant(folder, variant) : match_candidates(folder);
	if (matches.count == 0) {
		if (variant)
			refuse_variant(folder, variant, error);
		else
			refuse_as_empty(folder, error);
		return -1;
	}
	if (matches.count > 1)
		return damaged(error, "it has %d files that could be the model (%s): name one%s",
		               matches.count, matches.names.chars, variant ? "" : ", or a variant");

	*namep = matches.first;
	return is_guess ? check_is_the_model(folder, matches.first, error) : 0;
}

/* It becomes part of a pattern. */
static int check_variant(const char *variant, struct error *error)
{
	if (!*variant || *variant == '.' || strlen(variant) > MAX_VARIANT_BYTES ||
	    strpbrk(variant, "/\\*?[]()|"))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "%s is no variant: give a word such as the fp16 of "
		                 "model.fp16.safetensors",
		                 text_quote(variant).chars);
	return 0;
}

int folder_choose(const char *path, const struct config *config, const char *variant, char **namep,
                  struct error *error)
{
	struct folder folder = { .path = path };
	const char *name = config->weights;
	int r;

	if (variant && check_variant(variant, error) < 0)
		return -1;
	if (name && variant)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "its config.json names the weights %s, so it has no variant %s: "
		                 "name that file itself",
		                 text_quote(name).chars, text_quote(variant).chars);
	if (name && !shards_name_stays_in_folder(name))
		return damaged(error, "its config.json names the weights %s, which are outside it",
		               text_quote(name).chars);
	folder.n_entries = scandir(path, &folder.entries, NULL, alphasort);
	if (folder.n_entries < 0)
		return error_errno(error, errno, "the folder cannot be listed");

	r = name ? 0 : choose(&folder, config, variant, &name, error);
	if (r == 0 && !(*namep = strdup(name)))
		r = error_no_memory(error);
	for (int i = 0; i < folder.n_entries; i++)
		free(folder.entries[i]);
	free(folder.entries);
	return r;
}
