#include "client/ctl/command.h"

#include <stdarg.h>
#include <stdio.h>

#include "client/ctl/clock.h"

#define LONGEST_TIMEOUT_S 1e12

int command_misused(const struct command *command, const char *format, ...)
{
	char problem[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem, sizeof(problem), format, arguments);
	va_end(arguments);

	complain("cannot %s: %s", command->name, problem);
	fprintf(stderr, "Usage: tcopyctl %s\n", command->synopsis);
	return EXIT_USAGE;
}

int64_t arguments_time_left_ms(const struct arguments *arguments)
{
	double left_ms = (arguments->timeout_s - (now_s() - arguments->start_s)) * 1000;

	if (!(arguments->given & OPTION(TIMEOUT)) || arguments->timeout_s > LONGEST_TIMEOUT_S)
		return TCOPY_FOREVER;
	if (arguments->timeout_s == 0)
		return 0;
	return left_ms > 0 ? (int64_t)left_ms + 1 : 1;
}
