#include "src/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "src/base/text.h"

/* A character that formatting cuts in half then lies past the end of the message. */
#define SPARE_BYTES 4

/* Sets the message to "<format>" or "<format>: <cause>", escaped. */
__attribute__((format(printf, 3, 0))) static void compose(struct error *error, const char *cause,
                                                          const char *format, va_list arguments)
{
	char message[sizeof(error->message) + SPARE_BYTES];
	size_t length;

	vsnprintf(message, sizeof(message), format, arguments);
	length = strlen(message);
	if (*cause)
		snprintf(message + length, sizeof(message) - length, ": %s", cause);

	text_escape(error->message, sizeof(error->message), message);
}

static enum error_code code_of_errno(int number)
{
	switch (number) {
	case ENOMEM:
		return ERROR_OUT_OF_MEMORY;
	case ENOENT:
		return ERROR_NOT_FOUND;
	case EACCES:
	case EPERM:
		return ERROR_PERMISSION_DENIED;
	case EMFILE:
	case ENFILE:
		return ERROR_LIMIT;
	default:
		return ERROR_SYSTEM;
	}
}

void error_format(struct error *error, enum error_code code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	compose(error, "", format, arguments);
	va_end(arguments);
	error->code = code;
}

void error_format_errno(struct error *error, int number, const char *format, ...)
{
	char buffer[128];
	const char *cause = strerror_r(number, buffer, sizeof(buffer));
	struct rlimit limit;
	va_list arguments;

	if (number == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		snprintf(buffer, sizeof(buffer),
		         "the descriptor limit of %llu is reached (ulimit -n)",
		         (unsigned long long)limit.rlim_cur);
		cause = buffer;
	}

	va_start(arguments, format);
	compose(error, cause, format, arguments);
	va_end(arguments);
	error->code = code_of_errno(number);
}

void error_format_prefix(struct error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	compose(error, error->message, format, arguments);
	va_end(arguments);
}

void error_append(struct error *error, const char *format, ...)
{
	size_t length = strlen(error->message);
	char more[sizeof(error->message) + SPARE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(more, sizeof(more), format, arguments);
	va_end(arguments);
	text_escape(error->message + length, sizeof(error->message) - length, more);
}
