/* tcopyctl: tcopy from the command line. It reaches the daemon by the public header alone. */
#include <signal.h>

#include "client/ctl/arguments.h"
#include "client/ctl/clock.h"
#include "client/ctl/commands.h"
#include "client/ctl/interrupt.h"

/* For the last answer of a daemon that may be stopped, in a command with a time-out. */
#define FAREWELL_S 0.2

/* @context is a deadline by now_s(), or NULL. */
static bool goes_on(void *context, uint64_t done_bytes __attribute__((unused)),
                    uint64_t total_bytes __attribute__((unused)))
{
	const double *deadline_s = context;

	return !interrupt_is_pending() && (!deadline_s || now_s() < *deadline_s);
}

/* This waits for the daemon, so the next command never counts this one's handles. */
static void disconnect(tcopy_client *client, bool is_hurried)
{
	double deadline_s = now_s() + FAREWELL_S;

	tcopy_set_interrupt((tcopy_interrupt){ goes_on, is_hurried ? &deadline_s : NULL });
	tcopy_delete_all(client);
	tcopy_disconnect(client);
	tcopy_set_interrupt((tcopy_interrupt){ 0 });
}

static int connect_and_run(const struct arguments *arguments)
{
	/* With the daemon's ordinals, no command has to load a GPU's driver. */
	tcopy_connect_options options = { .size = sizeof(options),
		                          .socket = arguments->socket,
		                          .daemon_ordinals = true };
	tcopy_client *client;
	int status;

	if (arguments->given & OPTION(TIMEOUT))
		options.timeout_ms = arguments_time_left_ms(arguments);

	/* A write past `ulimit -f` is then an error with a message. */
	signal(SIGXFSZ, SIG_IGN);
	tcopy_set_interrupt((tcopy_interrupt){ goes_on, NULL });
	if (tcopy_connect(&options, &client) != TCOPY_OK)
		return fail_to("connect");

	status = arguments->command->function(client, arguments);
	disconnect(client, arguments->given & OPTION(TIMEOUT));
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
