/* The command metrics. */
#include <stdio.h>

#include "client/ctl/command.h"

int command_metrics(tcopy_client *client, const struct arguments *arguments)
{
	char *text;

	if (tcopy_report_metrics(client, &text) != TCOPY_OK)
		return fail_to("get the metrics");

	if (arguments->given & OPTION(JSON))
		print_json(json_pack("{ss}", "metrics", text));
	else
		fputs(text, stdout);
	free(text);
	return 0;
}
