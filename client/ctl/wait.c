/*
 * The command wait. It sleeps until the daemon answers, and holds nothing meanwhile, so any signal
 * may end it.
 */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "client/ctl/command.h"
#include "client/ctl/names.h"
#include "client/ctl/ref.h"
#include "client/ctl/report.h"

static bool has_time(void *arguments, uint64_t done_bytes __attribute__((unused)),
                     uint64_t total_bytes __attribute__((unused)))
{
	return arguments_time_left_ms(arguments) != 1;
}

/* One on the host may have come from a GPU. */
static bool may_be_evicted(const json_t *row)
{
	const char *tier = string_at(row, "tier");

	return strcmp(tier, "disk") == 0 ||
	       (strcmp(tier, "cpu") == 0 && (integer_at(row, "owner") == geteuid() ||
	                                     strcmp(string_at(row, "evict"), "never") != 0));
}

/* The version of a name that an open might bring back, or 0. The open will report any failure. */
static uint64_t look_up(tcopy_client *client, const struct arguments *arguments)
{
	tcopy_interrupt outer =
		tcopy_set_interrupt((tcopy_interrupt){ has_time, (void *)arguments });
	json_t *names = report_try(client, tcopy_report_names);
	const json_t *row = names_find(names, arguments->operands[0]);
	uint64_t version = may_be_evicted(row) ? (uint64_t)integer_at(row, "version") : 0;

	tcopy_set_interrupt(outer);
	json_decref(names);
	return version;
}

static int wait_by_opening(tcopy_client *client, const struct arguments *arguments)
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

/* The JSON has the metadata, which only an open gives. A version that comes later is in memory. */
int command_wait(tcopy_client *client, const struct arguments *arguments)
{
	uint64_t version = arguments->given & OPTION(JSON) ? 0 : look_up(client, arguments);

	if (version <= arguments->newer_than)
		return wait_by_opening(client, arguments);

	printf("%" PRIu64 "\n", version);
	return 0;
}
