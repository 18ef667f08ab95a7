/* Reads a .npy header: the few Python literals that it needs, in any writer's spacing and order. */
#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "client/files/npy.h"
#include "client/files/wrong_format.h"

#define MAX_HEADER_BYTES MIB
#define BLANKS " \t\r\n"

struct description {
	enum dtype dtype;
	bool big_endian;
	bool fortran_order;
	int rank;
	int64_t shape[LAYOUT_MAX_RANK];
};

bool npy_has_magic(const struct input_start *start)
{
	return memcmp(start->bytes, NPY_MAGIC, NPY_MAGIC_BYTES) == 0;
}

/* Skips white space, and then @word if that is next. */
static bool take(const char **text, const char *word)
{
	*text += strspn(*text, BLANKS);
	if (strncmp(*text, word, strlen(word)) != 0)
		return false;
	*text += strlen(word);
	return true;
}

static int unexpected(const char *text, const char *expected, struct error *error)
{
	return damaged(error, "its header is damaged: expected %s, found %s", expected,
	               *text ? text_quote_bytes(text, strnlen(text, 24)).chars : "the end");
}

static int read_string(const char **text, struct text *string, struct error *error)
{
	const char *end;

	take(text, "u"); /* Python 2's unicode */
	end = take(text, "'") || take(text, "\"") ? strchr(*text, (*text)[-1]) : NULL;
	if (!end)
		return unexpected(*text, "a string", error);

	*string = (struct text){ "" };
	text_append(string, "%.*s", (int)(end - *text), *text);
	*text = end + 1;
	return 0;
}

static const char *explain_kind(char kind)
{
	switch (kind) {
	case 'O':
		return "Python objects, which are pickled";
	case 'S':
	case 'U':
	case 'a':
		return "strings";
	case 'M':
	case 'm':
		return "dates or durations: view them as int64";
	case 'V':
		return "raw bytes, as NumPy writes bfloat16 and the 8-bit floats: use safetensors "
		       "for those";
	default:
		return "no dtype of tcopy's";
	}
}

static int read_descr(const char **text, struct description *description, struct error *error)
{
	struct text descr;
	const char *code;

	if (take(text, "[")) {
		const char *end = strrchr(--*text, ']');

		return error_set(error, ERROR_UNSUPPORTED,
		                 "unsupported dtype %s: it is records; save each field as an array "
		                 "of its own",
		                 text_quote_bytes(*text, end ? end + 1 - *text : 1).chars);
	}
	if (read_string(text, &descr, error) < 0)
		return -1;

	code = descr.chars + (strspn(descr.chars, "<>=|") > 0);
	description->big_endian = descr.chars[0] == '>';
	description->dtype = npy_dtype_from_code(code);
	if (description->dtype == DTYPE_NONE)
		description->dtype = npy_dtype_from_name(descr.chars);
	if (description->dtype == DTYPE_NONE)
		return error_set(error, ERROR_UNSUPPORTED, "unsupported dtype %s: it is %s",
		                 text_quote(descr.chars).chars, explain_kind(*code));
	return 0;
}

static int read_fortran_order(const char **text, struct description *description,
                              struct error *error)
{
	description->fortran_order = take(text, "True");
	return description->fortran_order || take(text, "False")
	               ? 0
	               : unexpected(*text, "True or False", error);
}

static int read_shape(const char **text, struct description *description, struct error *error)
{
	if (!take(text, "("))
		return unexpected(*text, "a shape", error);

	for (description->rank = 0; !take(text, ")"); description->rank++) {
		size_t n_digits = strspn(*text, "0123456789");

		if (n_digits == 0)
			return unexpected(*text, "a size", error);
		if (description->rank == LAYOUT_MAX_RANK)
			return damaged(error, "its rank is over the limit of %d", LAYOUT_MAX_RANK);

		errno = 0;
		description->shape[description->rank] = strtoll(*text, NULL, 10);
		if (errno == ERANGE)
			return damaged(error, "a size in its header overflows 64 bits");
		*text += n_digits;
		take(text, "L"); /* Python 2's long */
		if (!take(text, ",") && **text != ')')
			return unexpected(*text, "',' or ')'", error);
	}
	return 0;
}

static const struct {
	const char *key;
	int (*read)(const char **text, struct description *description, struct error *error);
} fields[] = {
	{ "descr", read_descr },
	{ "fortran_order", read_fortran_order },
	{ "shape", read_shape },
};

static int read_field(const char **text, struct description *description, bool *seen,
                      struct error *error)
{
	struct text key;

	if (read_string(text, &key, error) < 0)
		return -1;
	if (!take(text, ":"))
		return unexpected(*text, "':'", error);

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (strcmp(key.chars, fields[i].key) == 0) {
			seen[i] = true;
			return fields[i].read(text, description, error);
		}
	}
	return damaged(error, "its header has the unknown key %s", text_quote(key.chars).chars);
}

static int read_dict(const char *text, struct description *description, struct error *error)
{
	bool seen[ARRAY_SIZE(fields)] = { false };

	if (!take(&text, "{"))
		return unexpected(text, "'{'", error);
	while (!take(&text, "}")) {
		if (read_field(&text, description, seen, error) < 0)
			return -1;
		if (!take(&text, ",") && *text != '}')
			return unexpected(text, "',' or '}'", error);
	}
	text += strspn(text, BLANKS);
	if (*text)
		return unexpected(text, "the end", error);

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (!seen[i])
			return damaged(error, "its header has no '%s'", fields[i].key);
	return 0;
}

/* Finds the dict, and says what the file is if it has no such thing. */
static int find_dict(struct input *input, struct span *dict, struct error *error)
{
	struct input_start start;
	const uint8_t *version = (uint8_t *)start.bytes + NPY_MAGIC_BYTES;
	const char *real_format;
	uint32_t length = 0;
	int64_t length_bytes;

	if (input_read_start(input, &start, error) < 0)
		return -1;
	if (!npy_has_magic(&start)) {
		real_format = wrong_format_identify(start.bytes, start.n_bytes);
		if (real_format)
			return damaged(error, "it is not a .npy file but %s", real_format);
		return damaged(error, "it is not a .npy file: it starts with %s",
		               text_quote_bytes(start.bytes, MIN(start.n_bytes, 24)).chars);
	}
	if (input_expect(input, INPUT_HEADER_NEEDS, NPY_MAGIC_BYTES + 4, error) < 0)
		return -1;
	if (version[0] < 1 || version[0] > 3 || version[1] != 0)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "it has .npy version %u.%u, but tcopy reads 1.0, 2.0 and 3.0",
		                 version[0], version[1]);

	length_bytes = version[0] == 1 ? 2 : 4;
	memcpy(&length, version + 2, length_bytes);
	length = le32toh(length);
	if (length > MAX_HEADER_BYTES)
		return error_set(error, ERROR_LIMIT,
		                 "its header claims %u bytes, over the limit of %s", length,
		                 text_size(MAX_HEADER_BYTES).chars);

	dict->begin = NPY_MAGIC_BYTES + 2 + length_bytes;
	dict->end = dict->begin + length;
	return input_expect(input, INPUT_HEADER_NEEDS, dict->end, error);
}

/* Fortran order stays as it is in the file, as NumPy leaves it: only the strides differ. */
static int make_layout(const struct description *description, struct layout *layout,
                       struct error *error)
{
	int64_t stride = 1;

	if (layout_init(layout, description->dtype, description->rank, description->shape, NULL, 0,
	                error) < 0)
		return -1;
	if (!description->fortran_order || layout_count(layout) == 0)
		return 0;

	for (unsigned i = 0; i < layout->rank; stride *= layout->shape[i++])
		layout->strides[i] = stride;
	return 0;
}

int npy_list(struct input *input, struct contents *contents, struct error *error)
{
	struct description description = { 0 };
	struct layout layout;
	struct span dict;
	int64_t end;
	char *text;
	int r;

	if (find_dict(input, &dict, error) < 0)
		return -1;
	text = calloc(dict.end - dict.begin + 1, 1);
	if (!text)
		return error_no_memory(error);

	r = input_read(input, dict.begin, text, dict.end - dict.begin, error);
	if (r == 0)
		r = read_dict(text, &description, error);
	free(text);
	if (r < 0 || make_layout(&description, &layout, error) < 0 ||
	    contents_add_tensor(contents, TCOPY_LONE_KEY, &layout, dict.end, error) < 0)
		return -1;

	contents->tensors->big_endian = description.big_endian;

	/* Like NumPy, this reads the first array of a file, whatever follows it. */
	end = dict.end + contents->tensors->n_bytes;
	return input_expect(input, INPUT_HAS_AT_LEAST, end, error);
}
