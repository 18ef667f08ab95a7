#include "client/ctl/standard_streams.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

bool standard_input_is_meant(const char *path)
{
	return strcmp(path, "-") == 0;
}

/* As a path, /dev/stdout could be a file to replace. /dev/stdin loads as any other path does. */
bool standard_output_is_meant(const char *path)
{
	return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

/* Once tcopyctl has connected, a descriptor that was closed may be the daemon's socket. */
static int check(const struct arguments *arguments, int fd, const char *name, option_set refused)
{
	const struct command *command = arguments->command;

	refused &= arguments->given;
	if (refused)
		return command_misused(command, "%s does not go with %s",
		                       option_rows[__builtin_ctzll(refused)].flag, name);
	if (fcntl(fd, F_GETFD) < 0)
		return command_misused(command, "%s is closed", name);
	if (isatty(fd))
		return command_misused(command, "%s is a terminal: redirect it, or name a file",
		                       name);
	return 0;
}

int standard_input_check(const struct arguments *arguments)
{
	if (arguments->n_operands < 2 || !standard_input_is_meant(arguments->operands[0]))
		return 0;
	return check(arguments, STDIN_FILENO, "standard input", OPTION(ONCE) | OPTION(VARIANT));
}

int standard_output_check(const struct arguments *arguments)
{
	if (!standard_output_is_meant(arguments->operands[1]))
		return 0;
	return check(arguments, STDOUT_FILENO, "standard output", OPTION(JSON));
}
