/* The library's reports, as JSON values. */
#pragma once

#include <tcopy.h>

#include "client/ctl/output.h"

/* Calls a tcopy_report_*() function. @action is what a failure says could not be done. */
int report_fetch(tcopy_client *client, tcopy_status (*source)(tcopy_client *, char **),
                 const char *action, json_t **report);

/* The same, but it says nothing of a failure, and gives NULL. */
json_t *report_try(tcopy_client *client, tcopy_status (*source)(tcopy_client *, char **));
