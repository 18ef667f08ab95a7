/*
 * Errors. A function that can fail takes a struct error last, returns a negative number after
 * filling it, and writes its outputs only on success. The message is worded where the facts are
 * known; callers add what they were doing with error_prefix().
 */
#pragma once

#include "src/base/util.h"

/* The numbers are those of the protocol and of the public header. */
#define ERROR_CODES(X)          \
	X(INVALID_ARGUMENT, 1)  \
	X(NOT_FOUND, 2)         \
	X(OUT_OF_MEMORY, 3)     \
	X(PERMISSION_DENIED, 4) \
	X(TIMEOUT, 5)           \
	X(CONFLICT, 6)          \
	X(UNSUPPORTED, 7)       \
	X(DEVICE, 8)            \
	X(DISCONNECTED, 9)      \
	X(LIMIT, 10)            \
	X(SYSTEM, 11)           \
	X(CANCELLED, 12)

enum error_code {
	ERROR_NONE,
#define X(name, number) ERROR_##name = (number),
	ERROR_CODES(X)
#undef X
};

struct error {
	enum error_code code;
	char message[1024]; /* one line of UTF-8, with users' text escaped by text_quote() */
};

void error_format(struct error *error, enum error_code code, const char *format, ...)
	PRINTF_LIKE(3);
void error_format_errno(struct error *error, int number, const char *format, ...) PRINTF_LIKE(3);
void error_format_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* Adds to the end of the message, as far as there is room. */
void error_append(struct error *error, const char *format, ...) PRINTF_LIKE(2);

static inline int error_failure(void)
{
	return -1;
}

/* These are macros so that compilers and analysers see that their value is negative. */

/* error_set(error, code, format, ...) */
#define error_set(...) (error_format(__VA_ARGS__), error_failure())
/* error_errno(error, errno, format, ...): "<format>: <the number's meaning>", coded to match. */
#define error_errno(...) (error_format_errno(__VA_ARGS__), error_failure())
/* error_prefix(error, format, ...): "<format>: <the message so far>". */
#define error_prefix(...) (error_format_prefix(__VA_ARGS__), error_failure())
#define error_no_memory(error) error_set(error, ERROR_OUT_OF_MEMORY, "out of memory")
