/* The commands revoke and stop. They print only with --json. */
#include "client/ctl/command.h"

int command_revoke(tcopy_client *client, const struct arguments *arguments)
{
	uint64_t n_tokens;

	if (tcopy_revoke_all(client, arguments->pid, &n_tokens) != TCOPY_OK)
		return fail_to("revoke");

	if (arguments->given & OPTION(JSON))
		print_json(json_pack("{s:I}", "revoked", (json_int_t)n_tokens));
	return 0;
}

int command_stop(tcopy_client *client, const struct arguments *arguments)
{
	if (tcopy_stop(client) != TCOPY_OK)
		return fail_to("stop");

	if (arguments->given & OPTION(JSON))
		print_json(json_pack("{s:s}", "stopped", tcopy_socket(client)));
	return 0;
}
