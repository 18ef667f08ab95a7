#include "client/ctl/report.h"

int report_fetch(tcopy_client *client, tcopy_status (*source)(tcopy_client *, char **),
                 const char *action, json_t **report)
{
	json_error_t syntax;
	char *text;

	if (source(client, &text) != TCOPY_OK)
		return fail_to("%s", action);

	*report = json_loads(text, 0, &syntax);
	free(text);
	return *report ? 0 : fail("cannot %s: the report is not JSON: %s", action, syntax.text);
}

json_t *report_try(tcopy_client *client, tcopy_status (*source)(tcopy_client *, char **))
{
	json_t *report;
	char *text;

	if (source(client, &text) != TCOPY_OK)
		return NULL;
	report = json_loads(text, 0, NULL);
	free(text);
	return report;
}
