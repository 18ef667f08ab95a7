#include "client/files/hub.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

#define WORD "[A-Za-z0-9_]*([-A-Za-z0-9_.])"
#define MAX_ID_BYTES 193

static const char *const address_starts[] = { "hf://", "https://huggingface.co/", "https://hf.co/",
	                                      "huggingface.co/", "hf.co/" };

static bool is_like(const char *text, const char *pattern)
{
	return fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool is_id(const char *text)
{
	return strlen(text) <= MAX_ID_BYTES && is_like(text, WORD "?(/" WORD ")") &&
	       !is_like(text, "*.@(safetensors|json|npy|npz|bin|pt|pth|ckpt|gguf)");
}

int hub_refuse_id(const char *path, struct error *error)
{
	const char *id = path;

	for (size_t i = 0; i < ARRAY_SIZE(address_starts); i++)
		if (strncmp(path, address_starts[i], strlen(address_starts[i])) == 0)
			id += strlen(address_starts[i]);
	if (id == path && !is_id(id))
		return 0;

	return error_set(error, ERROR_NOT_FOUND,
	                 "No such file or directory. If it is a model on the Hugging Face hub, it "
	                 "is no file yet: run `hf download %s`, or huggingface_hub's "
	                 "snapshot_download(), and load the folder that it gives",
	                 is_id(id) ? id : "OWNER/MODEL");
}
