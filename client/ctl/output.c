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

/* The C library calls these printable, but they make a terminal reorder the rest of the line. */
static bool sets_direction(wchar_t character)
{
	return (character >= 0x202a && character <= 0x202e) ||
	       (character >= 0x2066 && character <= 0x2069);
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

		if (n_bytes > 0 && iswprint(character) && !sets_direction(character)) {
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

	/* JSON lets DEL and the C1 controls stand raw in a string, and so does Jansson. */
	for (const uint8_t *c = (const uint8_t *)text; c && *c; c++) {
		wchar_t wide = c[0] == 0xe2 ? 0x2000 | (c[1] & 0x3f) << 6 | (c[2] & 0x3f) : 0;

		if (*c == 0x7f) {
			fputs("\\u007f", stdout);
		} else if (c[0] == 0xc2 && c[1] < 0xa0) {
			printf("\\u%04x", *++c);
		} else if (sets_direction(wide)) {
			printf("\\u%04x", (unsigned)wide);
			c += 2;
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
