#include "client/formats/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/contents.h"

#define MAX_NAMED 4

struct folder {
	struct dirent **entries;
	int n_entries;
};

struct matches {
	int count;
	const char *first;
	struct text names;
};

/* The first of these that a name matches decides. An index goes first: it knows what is stale. */
static const char *const candidates[] = {
	"model.safetensors.index.json", "model.safetensors", "*.safetensors.index.json",
	"*.safetensors.index.*.json",   "*.safetensors",
};

static const struct {
	const char *pattern;
	const char *explanation;
} dead_ends[] = {
	{ "@(*.bin|*.pt|*.pth|*.ckpt)", "it has no safetensors file, only pickle weights, which "
	                                "only Python can run: convert them to safetensors first" },
	{ "@(*.gguf|*.h5|*.msgpack|*.onnx|*.npz)",
	  "its weights are in another format: convert them to safetensors first" },
	{ "*.npy", "a folder of .npy files is no model: name one of them" },
	{ "snapshots",
	  "it holds all the cached revisions of a model: name one of the folders in snapshots" },
	{ "model_index.json", "it holds a pipeline of several models: name the folder of one" },
};

/* Hidden files never match: copies from macOS have a "._model.safetensors" beside the real one. */
static bool is_like(const char *name, const char *pattern)
{
	return fnmatch(pattern, name, FNM_CASEFOLD | FNM_PERIOD | FNM_EXTMATCH) == 0;
}

static struct matches match(const struct folder *folder, const char *pattern)
{
	struct matches matches = { 0 };

	for (int i = 0; i < folder->n_entries; i++) {
		const char *name = folder->entries[i]->d_name;

		if (!is_like(name, pattern))
			continue;
		if (matches.count++ == 0)
			matches.first = name;
		if (matches.count <= MAX_NAMED)
			text_append(&matches.names, "%s%s", matches.count > 1 ? ", " : "",
			            text_quote(name).chars);
	}
	if (matches.count > MAX_NAMED)
		text_append(&matches.names, " and %d more", matches.count - MAX_NAMED);
	return matches;
}

static bool is_shard(const char *name)
{
	return is_like(name, "*-+([0-9])-of-+([0-9])?(.*).safetensors") &&
	       !is_like(name, "*-of-*(0)1.*");
}

static int choose(const struct folder *folder, char **namep, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		struct matches matches = match(folder, candidates[i]);

		if (matches.count == 0)
			continue;
		if (is_shard(matches.first))
			return error_set(error, ERROR_NOT_FOUND,
			                 "it has shards (%s), but no model.safetensors.index.json",
			                 matches.names.chars);
		if (matches.count > 1)
			return damaged(error,
			               "it has %d files that could be the model (%s): name one",
			               matches.count, matches.names.chars);
		*namep = strdup(matches.first);
		return *namep ? 0 : error_no_memory(error);
	}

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

int folder_choose(const char *path, char **namep, struct error *error)
{
	struct folder folder;
	int r;

	folder.n_entries = scandir(path, &folder.entries, NULL, alphasort);
	if (folder.n_entries < 0)
		return error_errno(error, errno, "the folder cannot be listed");

	r = choose(&folder, namep, error);
	for (int i = 0; i < folder.n_entries; i++)
		free(folder.entries[i]);
	free(folder.entries);
	return r;
}
