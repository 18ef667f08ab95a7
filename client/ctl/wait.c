/*
 * The command wait. It sleeps until the daemon answers, and holds nothing meanwhile, so any signal
 * may end it.
 */
#include <inttypes.h>

#include "client/ctl/command.h"
#include "client/ctl/ref.h"

int command_wait(tcopy_client *client, const struct arguments *arguments)
{
	tcopy_open_options options = { .size = sizeof(options),
		                       .newer_than = arguments->newer_than,
		                       .timeout_ms = arguments_time_left_ms(arguments) };
	const char *name = arguments->operands[0];
	tcopy_bundle *bundle;
	tcopy_status status = tcopy_open(client, name, &options, &bundle);

	if (status == TCOPY_ERROR_NOT_FOUND || status == TCOPY_ERROR_TIMEOUT)
		return fail("cannot wait for '%s': timed out after %g s: %s", name,
		            arguments->timeout_s, tcopy_last_error());
	if (status != TCOPY_OK)
		return fail_to("wait for '%s'", name);

	if (arguments->given & OPTION(JSON))
		print_json(bundle_describe(bundle));
	else
		printf("%" PRIu64 "\n", tcopy_bundle_version(bundle));
	tcopy_bundle_close(bundle);
	return 0;
}
