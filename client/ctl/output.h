/*
 * What tcopyctl prints. Users' text goes through printable() or print_json(), so that it cannot
 * drive a terminal. A function that fails says why itself, and returns the exit status.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <stdlib.h>

#define EXIT_USAGE 2

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* A string returned by value, for use in place. It has room for any name or key, escaped. */
struct phrase {
	char chars[4200];
};

/* Call first. From then on, running out of memory in Jansson or allocate() ends the program. */
void output_init(void);

/* Call last: gives @status, or a failure if standard output did not take everything. */
int output_finish(int status);

void *allocate(size_t n_bytes);

/* With control characters and invalid UTF-8 escaped, and abridged if there is no room. */
struct phrase printable(const char *string);

/* The same, abridged after about @max_bytes. */
struct phrase printable_start(const char *string, size_t max_bytes);

/* "52 B", "1.5 GiB". */
struct phrase size_phrase(uint64_t n_bytes);

/* "[2,3]", from a JSON list of integers. */
struct phrase list_phrase(const json_t *list);

/* These take @value. The second leaves out an object's braces and the newline. */
void print_json(json_t *value);
void print_json_members(json_t *value);

/* A member of a JSON object; "" or 0 if it is absent or null. */
const char *string_at(const json_t *object, const char *key);
long long integer_at(const json_t *object, const char *key);

/* Prints "tcopyctl: <format>" on standard error, made printable. */
void complain(const char *format, ...) PRINTF_LIKE(1);

/* Prints "tcopyctl: cannot <format>: <the library's last error>". */
void complain_of_library(const char *format, ...) PRINTF_LIKE(1);

/* These are macros so that compilers and analysers see that their value is not 0. */
#define fail(...) (complain(__VA_ARGS__), EXIT_FAILURE)
#define fail_usage(...) (complain(__VA_ARGS__), EXIT_USAGE)
#define fail_to(...) (complain_of_library(__VA_ARGS__), EXIT_FAILURE)
