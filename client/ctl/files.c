/* The commands load and save. They print only with --json. */
#include "client/ctl/commands.h"
#include "client/ctl/ref.h"

int command_load(tcopy_client *client, const struct arguments *arguments)
{
	tcopy_load_options options = {
		.size = sizeof(options),
		.device = arguments->device,
		.mode = arguments->mode,
		.sharing = arguments->sharing,
		.dtype = arguments->dtype,
	};
	const char *path = arguments->operands[0];
	const char *name = arguments->operands[1];
	uint64_t version;

	if (tcopy_load(client, path, name, &options, &version) != TCOPY_OK)
		return fail_to("load '%s'", path);

	if (arguments->given & OPTION(JSON))
		print_json(json_pack("{s:s, s:I}", "name", name, "version", (json_int_t)version));
	return 0;
}

int command_save(tcopy_client *client, const struct arguments *arguments)
{
	tcopy_save_options options = { .size = sizeof(options) };
	const char *text = arguments->operands[0];
	bool whole_bundle = !ref_key(text);
	struct ref ref = { 0 };
	const tcopy_entry *entries = &ref.entry;
	size_t n_entries = 1;
	tcopy_status status;

	status = whole_bundle ? tcopy_open(client, text, NULL, &ref.bundle)
	                      : ref_open(client, text, false, &ref);
	if (status == TCOPY_OK) {
		if (whole_bundle)
			entries = tcopy_bundle_entries(ref.bundle, &n_entries);
		options.metadata = tcopy_bundle_metadata(ref.bundle, &options.n_metadata);
		status = tcopy_save(client, arguments->operands[1], entries, n_entries, &options);
	}
	if (status == TCOPY_OK && arguments->given & OPTION(JSON))
		print_json(json_pack("{s:I, s:I}", "version",
		                     (json_int_t)tcopy_bundle_version(ref.bundle), "tensors",
		                     (json_int_t)n_entries));

	ref_close(&ref);
	return status == TCOPY_OK ? 0 : fail_to("save '%s'", text);
}
