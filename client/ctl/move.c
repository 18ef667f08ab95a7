/* The commands evict and prefetch. They print only with --json, and an interrupt needs no message.
 */
#include "client/ctl/command.h"
#include "client/ctl/interrupt.h"
#include "client/ctl/progress.h"
#include "client/ctl/ref.h"

int command_evict(tcopy_client *client, const struct arguments *arguments)
{
	struct progress progress = { .label = "Evicting" };
	tcopy_evict_options options = { .size = sizeof(options),
		                        .to = arguments->tier,
		                        .progress = progress_update,
		                        .context = &progress };
	const char *name = arguments->operands[0];
	tcopy_status status;

	interrupt_defer();
	status = tcopy_evict(client, name, &options);
	progress_clear(&progress);
	if (status == TCOPY_ERROR_CANCELLED)
		return EXIT_FAILURE;
	if (status != TCOPY_OK)
		return fail_to("evict '%s'", name);

	if (arguments->given & OPTION(JSON))
		print_json(json_pack("{s:s}", "evicted", name));
	return 0;
}

/* tcopy_prefetch() would not say whether the name has arrived. */
int command_prefetch(tcopy_client *client, const struct arguments *arguments)
{
	const char *name = arguments->operands[0];
	tcopy_bundle *bundle;

	if (name_open(client, name, false, &bundle) != TCOPY_OK)
		return fail_to("prefetch '%s'", name);

	if (arguments->given & OPTION(JSON))
		print_json(json_pack("{s:s, s:I}", "name", name, "version",
		                     (json_int_t)tcopy_bundle_version(bundle)));
	tcopy_bundle_close(bundle);
	return 0;
}
