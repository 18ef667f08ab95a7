/* How a check records its result. */
#include <stdarg.h>
#include <stdio.h>

#include "client/checks/check.h"

void check_conclude(struct check *check, const char *result, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(check->detail, sizeof(check->detail), format, arguments);
	va_end(arguments);
	check->detail[text_valid_length(check->detail, strlen(check->detail))] = '\0';
	check->result = result;
}
