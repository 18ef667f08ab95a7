#include "client/ctl/output.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <tcopy.h>
#include <wchar.h>
#include <wctype.h>

#include "src/base/text.h"

void *allocate(size_t n_bytes)
{
	void *memory = malloc(n_bytes);

	if (!memory)
		exit(fail("cannot go on: out of memory"));
	return memory;
}

void output_init(void)
{
	/* Names and keys are UTF-8, whatever the user's locale is. */
	setlocale(LC_CTYPE, "C.UTF-8");
	json_set_alloc_funcs(allocate, free);
}

int output_finish(int status)
{
	if (fflush(stdout) != 0)
		return fail("cannot write to standard output: %s", strerror(errno));
	if (ferror(stdout))
		return fail("cannot write to standard output: some of the output is lost");
	return status;
}

struct phrase printable(const char *string)
{
	return printable_start(string, SIZE_MAX);
}

struct phrase printable_start(const char *string, size_t max_bytes)
{
	const char *end = string + strlen(string);
	struct phrase phrase;
	size_t length = 0;

	while (string < end && length < MIN(max_bytes, sizeof(phrase.chars) - 16)) {
		mbstate_t state = { 0 };
		wchar_t character;
		ssize_t n_bytes = (ssize_t)mbrtowc(&character, string, end - string, &state);

		if (n_bytes > 0 && iswprint(character) && !text_must_escape(character)) {
			memcpy(phrase.chars + length, string, n_bytes);
			length += n_bytes;
			string += n_bytes;
		} else {
			length += sprintf(phrase.chars + length, "\\x%02x", (uint8_t)*string++);
		}
	}
	sprintf(phrase.chars + length, "%s", string < end ? "..." : "");
	return phrase;
}

struct phrase size_phrase(uint64_t n_bytes)
{
	static const char *const units[] = { "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	double value = (double)n_bytes / 1024;
	struct phrase phrase;
	size_t unit = 0;

	for (; value >= 1023.95 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1024;

	if (n_bytes < 1024)
		sprintf(phrase.chars, "%" PRIu64 " B", n_bytes);
	else
		sprintf(phrase.chars, "%.1f %s", value, units[unit]);
	return phrase;
}

struct phrase list_phrase(const json_t *list)
{
	struct phrase phrase = { "" };

	json_dumpb(list, phrase.chars, sizeof(phrase.chars) - 1, JSON_COMPACT);
	return phrase;
}

static void dump(json_t *value, size_t flags)
{
	char *text = json_dumps(value, flags);

	/*
	 * Jansson escapes only the C0 controls. The others are all in two or three bytes, or DEL.
	 */
	for (const uint8_t *c = (const uint8_t *)text; c && *c; c++) {
		uint32_t point = *c;
		int n_more = (*c & 0xe0) == 0xc0 ? 1 : (*c & 0xf0) == 0xe0 ? 2 : 0;

		if (n_more > 0)
			point &= 0x3fU >> n_more;
		for (int i = 1; i <= n_more; i++)
			point = point << 6 | (c[i] & 0x3f);
		if ((n_more > 0 || *c == 0x7f) && text_must_escape(point)) {
			printf("\\u%04" PRIx32, point);
			c += n_more;
		} else {
			putchar_unlocked(*c);
		}
	}
	free(text);
	json_decref(value);
}

void print_json(json_t *value)
{
	dump(value, 0);
	putchar('\n');
}

void print_json_members(json_t *value)
{
	dump(value, JSON_EMBED);
}

const char *string_at(const json_t *object, const char *key)
{
	const char *string = json_string_value(json_object_get(object, key));

	return string ? string : "";
}

long long integer_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

void complain(const char *format, ...)
{
	struct phrase message;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message.chars, sizeof(message.chars), format, arguments);
	va_end(arguments);
	fprintf(stderr, "tcopyctl: %s\n", printable(message.chars).chars);
}

void complain_of_library(const char *format, ...)
{
	const char *cause = tcopy_last_error();
	char action[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(action, sizeof(action), format, arguments);
	va_end(arguments);

	/* Where the library says what it was doing, it says so with more facts. */
	if (strncmp(cause, "cannot ", strlen("cannot ")) == 0)
		complain("%s", cause);
	else
		complain("cannot %s: %s", action, cause);
}
