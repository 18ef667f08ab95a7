/*
 * The commands load, update and save. They print only with --json, and an interrupt needs no
 * message.
 */
#include <sys/resource.h>
#include <unistd.h>

#include "client/ctl/command.h"
#include "client/ctl/interrupt.h"
#include "client/ctl/progress.h"
#include "client/ctl/ref.h"
#include "client/ctl/standard_streams.h"

/* Each shard takes a descriptor, and a shell usually allows 1,024 until more are asked for. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

static int load(tcopy_client *client, const struct arguments *arguments, bool is_update)
{
	struct progress progress = { .label = "Loading" };
	const char *path = arguments->operands[0], *name = arguments->operands[1];
	bool once = arguments->given & OPTION(ONCE);
	bool loaded = false;
	tcopy_load_options options = {
		.size = sizeof(options),
		.device = arguments->device,
		.mode = arguments->mode,
		.sharing = arguments->sharing,
		.dtype = arguments->dtype,
		.if_version = arguments->given & OPTION(IF_VERSION) ? &arguments->if_version : NULL,
		.progress = progress_update,
		.context = &progress,
		.keep = arguments->given & OPTION(KEEP) ? arguments->keep : NULL,
		.n_keep = arguments->n_keep,
		.variant = arguments->variant,
		.once = once,
		.loaded = &loaded,
		.update = is_update,
		.remove = arguments->remove,
		.n_remove = arguments->n_remove,
		.evict = arguments->evict,
		.persistent = (arguments->given & OPTION(PERSISTENT)) != 0,
	};
	uint64_t version = 0;
	tcopy_status status;

	raise_descriptor_limit();
	interrupt_defer();
	status = standard_input_is_meant(path)
	                 ? tcopy_load_fd(client, STDIN_FILENO, name, &options, &version)
	                 : tcopy_load(client, path, name, &options, &version);
	progress_clear(&progress);
	if (status == TCOPY_ERROR_CANCELLED)
		return EXIT_FAILURE;
	if (status != TCOPY_OK)
		return fail_to("load '%s'", path);

	if (arguments->given & OPTION(JSON))
		print_json(json_pack("{s:s, s:I, s:o*}", "name", name, "version",
		                     (json_int_t)version, "loaded",
		                     once ? json_boolean(loaded) : NULL));
	return 0;
}

int command_load(tcopy_client *client, const struct arguments *arguments)
{
	return load(client, arguments, false);
}

int command_update(tcopy_client *client, const struct arguments *arguments)
{
	tcopy_update_options options = {
		.size = sizeof(options),
		.remove = arguments->remove,
		.n_remove = arguments->n_remove,
		.if_version = arguments->given & OPTION(IF_VERSION) ? &arguments->if_version : NULL,
	};
	const char *name = arguments->operands[0];
	uint64_t version;

	if (arguments->n_operands == 2)
		return load(client, arguments, true);
	if (tcopy_update(client, name, NULL, 0, &options, &version) != TCOPY_OK)
		return fail_to("update '%s'", name);

	if (arguments->given & OPTION(JSON))
		print_json(json_pack("{s:s, s:I}", "name", name, "version", (json_int_t)version));
	return 0;
}

int command_save(tcopy_client *client, const struct arguments *arguments)
{
	struct progress progress = { .label = "Saving" };
	tcopy_save_options options = { .size = sizeof(options),
		                       .progress = progress_update,
		                       .context = &progress };
	const char *text = arguments->operands[0], *path = arguments->operands[1];
	bool whole_bundle = !ref_key(text);
	struct ref ref = { 0 };
	const tcopy_entry *entries = &ref.entry;
	size_t n_entries = 1;
	tcopy_status status;

	status = whole_bundle ? name_open(client, text, false, &ref.bundle)
	                      : ref_open(client, text, false, &ref);
	if (status == TCOPY_OK && whole_bundle)
		status = entries_get(ref.bundle, &entries, &n_entries);
	if (status == TCOPY_OK) {
		options.metadata = tcopy_bundle_metadata(ref.bundle, &options.n_metadata);
		interrupt_defer();
		status = standard_output_is_meant(path)
		                 ? tcopy_save_fd(client, STDOUT_FILENO, entries, n_entries,
		                                 &options)
		                 : tcopy_save(client, path, entries, n_entries, &options);
		progress_clear(&progress);
	}
	if (status == TCOPY_OK && arguments->given & OPTION(JSON))
		print_json(json_pack("{s:I, s:I}", "version",
		                     (json_int_t)tcopy_bundle_version(ref.bundle), "tensors",
		                     (json_int_t)n_entries));

	ref_close(&ref);
	if (status == TCOPY_ERROR_CANCELLED)
		return EXIT_FAILURE;
	return status == TCOPY_OK ? 0 : fail_to("save '%s'", text);
}
