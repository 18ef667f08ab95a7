/* Text that users wrote, and text for users to read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A short string returned by value, for use in place: printf("%s", text_size(n).chars). */
struct text {
	char chars[256];
};

/* Appends, and ends in "..." once there is no more room. */
void text_append(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Whether the character could drive a terminal, end a line, or reorder the text around it. */
bool text_must_escape(uint32_t code_point);

/* Copies as much as fits in @size, with those characters and invalid UTF-8 as \xNN. */
void text_escape(char *escaped, size_t size, const char *string);

/* 'In quotes', abridged, and escaped likewise. */
struct text text_quote(const char *string);
struct text text_quote_bytes(const char *bytes, size_t n_bytes);

/* "52 B", "1.5 GiB". */
struct text text_size(uint64_t n_bytes);

/* "[2,3]". */
struct text text_list(const int64_t *values, size_t n_values);

/* How many of the leading bytes are valid UTF-8. */
size_t text_valid_length(const char *bytes, size_t n_bytes);

/* Whether valid UTF-8 holds a C0 or C1 control character. */
bool text_has_control(const char *bytes, size_t n_bytes);

/* @string without the white space around it. */
struct text text_trim(const char *string);
