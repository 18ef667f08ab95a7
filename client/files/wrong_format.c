#include "client/files/wrong_format.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "src/base/util.h"

#define CONVERT "convert it to safetensors first"
#define PICKLE "a pickle checkpoint, which only Python can run: " CONVERT
#define JSON "JSON text, such as an index, a configuration or a server's error"
#define HTML "an HTML page, as a failed download leaves: download the file itself"

static const struct {
	const char *magic;
	const char *description;
} impostors[] = {
	{ "version https://git-lfs", "a Git LFS pointer: fetch the real file with `git lfs pull`" },
	{ "<!doctype html", HTML },
	{ "<html", HTML },
	{ "<head", HTML },
	{ "<body", HTML },
	{ "<!--", HTML },
	{ "<?xml", "an XML page, as a failed download leaves: download the file itself" },
	{ "{\"", JSON },
	{ "{ ", JSON },
	{ "{\n", JSON },
	{ "{\r\n", JSON },
	{ "PK\x03\x04",
	  "a zip archive, such as an .npz or the pickle checkpoint of torch.save: " CONVERT },
	{ "\x80\x02", PICKLE },
	{ "\x80\x03", PICKLE },
	{ "\x80\x04", PICKLE },
	{ "\x80\x05", PICKLE },
	{ "\x93NUMPY", "a NumPy .npy file: " CONVERT },
	{ "\xff\xfe{", "JSON text in UTF-16: save it as UTF-8" },
	{ "GGUF", "a GGUF file: " CONVERT },
	{ "\x89HDF", "an HDF5 file: " CONVERT },
	{ "\x1f\x8b", "compressed with gzip: unpack it first" },
};

static bool starts_with(const char *bytes, size_t n_bytes, const char *prefix)
{
	return n_bytes >= strlen(prefix) && strncasecmp(bytes, prefix, strlen(prefix)) == 0;
}

const char *wrong_format_identify(const char *start, size_t n_bytes)
{
	size_t blank = starts_with(start, n_bytes, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;

	while (blank < n_bytes && isspace((unsigned char)start[blank]))
		blank++;

	for (size_t i = 0; i < ARRAY_SIZE(impostors); i++)
		if (starts_with(start + blank, n_bytes - blank, impostors[i].magic))
			return impostors[i].description;
	return NULL;
}
