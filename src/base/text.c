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

bool text_must_escape(uint32_t code_point)
{
	static const uint32_t ranges[][2] = {
		{ 0x00, 0x1f },     /* C0 controls */
		{ 0x7f, 0x9f },     /* DEL, and C1 controls */
		{ 0x061c, 0x061c }, /* the Arabic letter mark */
		{ 0x200e, 0x200f }, /* marks of direction */
		{ 0x2028,
		  0x202e }, /* separators of lines and paragraphs, embeddings and overrides */
		{ 0x2066, 0x206f }, /* isolates, and controls of mirroring and shaping */
		{ 0xfff9, 0xfffb }, /* annotations, which may be hidden */
	};

	for (size_t i = 0; i < ARRAY_SIZE(ranges) && code_point >= ranges[i][0]; i++)
		if (code_point <= ranges[i][1])
			return true;
	return false;
}

/* The length of the character at @bytes if it may be shown as it is, or else 0. */
static size_t plain_length(const char *bytes, size_t n_bytes)
{
	size_t length = character_length(bytes, n_bytes);
	uint32_t point = (uint8_t)bytes[0] & (length > 1 ? 0x7fU >> length : 0x7fU);

	for (size_t i = 1; i < length; i++)
		point = point << 6 | ((uint8_t)bytes[i] & 0x3f);
	return text_must_escape(point) ? 0 : length;
}

void text_escape(char *escaped, size_t size, const char *string)
{
	const char *end = string + strlen(string);

	while (string < end) {
		size_t length = plain_length(string, (size_t)(end - string));
		size_t n_out = length ? length : strlen("\\xff");

		if (n_out >= size)
			break;
		if (length)
			memcpy(escaped, string, length);
		else
			snprintf(escaped, size, "\\x%02x", (uint8_t)*string);
		string += MAX(length, 1);
		escaped += n_out;
		size -= n_out;
	}
	*escaped = '\0';
}

size_t text_valid_length(const char *bytes, size_t n_bytes)
{
	size_t valid = 0;

	/* Most text is ASCII. */
	for (uint64_t word; n_bytes - valid >= sizeof(word); valid += sizeof(word)) {
		memcpy(&word, bytes + valid, sizeof(word));
		if (word & UINT64_C(0x8080808080808080))
			break;
	}
	while (valid < n_bytes) {
		size_t length = bytes[valid] & 0x80
		                        ? character_length(bytes + valid, n_bytes - valid)
		                        : 1;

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
		size_t length = plain_length(bytes + i, n_bytes - i);

		if (length == 0) {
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
