#include "src/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "src/base/text.h"

static const char *const level_names[] = { "error", "warning", "info", "debug" };
static enum log_level threshold = LOG_LEVEL_INFO;

int log_set_level(const char *name, struct error *error)
{
	for (size_t level = 0; level < ARRAY_SIZE(level_names); level++) {
		if (strcasecmp(text_trim(name).chars, level_names[level]) == 0) {
			threshold = (enum log_level)level;
			return 0;
		}
	}
	return error_set(error, ERROR_INVALID_ARGUMENT,
	                 "unknown log level %s: use error, warning, info or debug",
	                 text_quote(name).chars);
}

void log_write(enum log_level level, const char *format, ...)
{
	char line[2048];
	va_list arguments;

	if (level > threshold)
		return;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	fprintf(stderr, "tcopyd: %s: %s\n", level_names[level], line);
}
