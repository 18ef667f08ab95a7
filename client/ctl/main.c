/* tcopyctl: tcopy from the command line. It uses the library through its public header alone. */
#include <signal.h>

#include "client/ctl/commands.h"
#include "client/ctl/interrupt.h"

static int connect_and_run(const struct arguments *arguments)
{
	/* With the daemon's ordinals, no command has to load the CUDA driver. */
	tcopy_connect_options options = { .size = sizeof(options),
		                          .socket = arguments->socket,
		                          .daemon_ordinals = true };
	tcopy_client *client;
	int status;

	/* A write past `ulimit -f` is then an error with a message. */
	signal(SIGXFSZ, SIG_IGN);
	if (tcopy_connect(&options, &client) != TCOPY_OK)
		return fail_to("connect");

	status = arguments->command->function(client, arguments);

	/* This waits for the daemon, so the next command never counts this one's handles. */
	tcopy_delete_all(client);
	tcopy_disconnect(client);
	return status;
}

static int dispatch(const struct arguments *arguments)
{
	if (arguments->given & OPTION(HELP)) {
		command_print_help(arguments->command);
		return 0;
	}
	if (arguments->given & OPTION(VERSION)) {
		printf("tcopyctl %s\n", tcopy_version());
		return 0;
	}
	if (arguments->command->needs_no_client)
		return arguments->command->function(NULL, arguments);
	return connect_and_run(arguments);
}

int main(int argc, char **argv)
{
	struct arguments arguments;
	int status;

	output_init();
	status = arguments_init(&arguments, argc, argv);
	if (status == 0)
		status = dispatch(&arguments);
	arguments_deinit(&arguments);
	status = output_finish(status);
	interrupt_deliver();
	return status;
}
