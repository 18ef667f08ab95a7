#include "src/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "src/base/util.h"

/* The length of the character that starts at @bytes, or 0 if it is not valid UTF-8. */
static size_t character_length(const char *bytes, size_t n_bytes)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	uint8_t lead = (uint8_t)bytes[0];
	size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
	uint32_t point = lead & (0x7fU >> length);

	if (lead < 0x80)
		return 1;
	if (lead < 0xc0 || lead > 0xf4 || length > n_bytes)
		return 0;

	for (size_t i = 1; i < length; i++) {
		if (((uint8_t)bytes[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | ((uint8_t)bytes[i] & 0x3f);
	}
	if (point < smallest[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
		return 0;
	return length;
}

/* @character is valid UTF-8. */
static bool is_control(const char *character)
{
	uint8_t lead = (uint8_t)character[0];

	return lead < 0x20 || lead == 0x7f || (lead == 0xc2 && (uint8_t)character[1] < 0xa0);
}

size_t text_valid_length(const char *bytes, size_t n_bytes)
{
	size_t valid = 0;

	while (valid < n_bytes) {
		size_t length = character_length(bytes + valid, n_bytes - valid);

		if (length == 0)
			break;
		valid += length;
	}
	return valid;
}

bool text_has_control(const char *bytes, size_t n_bytes)
{
	for (size_t i = 0; i < n_bytes; i++)
		if (is_control(bytes + i))
			return true;
	return false;
}

void text_append(struct text *text, const char *format, ...)
{
	size_t length = strlen(text->chars);
	size_t room = sizeof(text->chars) - length;
	va_list arguments;
	int wanted;

	va_start(arguments, format);
	wanted = vsnprintf(text->chars + length, room, format, arguments);
	va_end(arguments);

	if ((size_t)wanted >= room) {
		length = text_valid_length(text->chars, sizeof(text->chars) - sizeof("..."));
		memcpy(text->chars + length, "...", sizeof("..."));
	}
}

struct text text_quote_bytes(const char *bytes, size_t n_bytes)
{
	struct text text = { "'" };
	size_t i = 0;

	while (i < n_bytes && strlen(text.chars) < sizeof(text.chars) - sizeof("\\xff...'")) {
		size_t length = character_length(bytes + i, n_bytes - i);

		if (length == 0 || is_control(bytes + i)) {
			text_append(&text, "\\x%02x", (uint8_t)bytes[i++]);
		} else {
			text_append(&text, "%.*s", (int)length, bytes + i);
			i += length;
		}
	}
	text_append(&text, "%s'", i < n_bytes ? "..." : "");
	return text;
}

struct text text_quote(const char *string)
{
	return text_quote_bytes(string, strlen(string));
}

struct text text_size(uint64_t n_bytes)
{
	static const char *const units[] = { "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	double value = (double)n_bytes / 1024;
	struct text text = { "" };
	size_t unit = 0;

	for (; value >= 1023.95 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1024;

	if (n_bytes < 1024)
		text_append(&text, "%" PRIu64 " B", n_bytes);
	else
		text_append(&text, "%.1f %s", value, units[unit]);
	return text;
}

struct text text_list(const int64_t *values, size_t n_values)
{
	struct text text = { "[" };

	for (size_t i = 0; i < n_values; i++)
		text_append(&text, "%s%" PRId64, i ? "," : "", values[i]);
	text_append(&text, "]");
	return text;
}

struct text text_trim(const char *string)
{
	struct text text = { "" };
	size_t length;

	while (isspace((unsigned char)*string))
		string++;
	length = strlen(string);
	while (length > 0 && isspace((unsigned char)string[length - 1]))
		length--;

	text_append(&text, "%.*s", (int)MIN(length, sizeof(text.chars)), string);
	return text;
}
