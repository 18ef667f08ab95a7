/* The four core requests: create, reinterpret, copy and delete. They print only with --json. */
#include "client/ctl/command.h"
#include "client/ctl/ref.h"
#include "client/ctl/report.h"
#include "client/ctl/slice.h"

static const int64_t *strides_of(const struct arguments *arguments)
{
	return arguments->given & OPTION(STRIDES) ? arguments->strides.values : NULL;
}

static int publish_alone(tcopy_client *client, const struct arguments *arguments, const char *name,
                         tcopy_tensor tensor)
{
	tcopy_entry entry = { TCOPY_LONE_KEY, tensor };
	tcopy_publish_options options = { .size = sizeof(options),
		                          .never_copy = true,
		                          .evict = arguments->evict,
		                          .persistent = (arguments->given & OPTION(PERSISTENT)) !=
		                                        0 };
	uint64_t version;

	if (tcopy_publish(client, name, &entry, 1, &options, &version) != TCOPY_OK)
		return fail_to("publish '%s'", name);

	if (arguments->given & OPTION(JSON))
		print_json(json_pack("{s:s, s:I}", "name", name, "version", (json_int_t)version));
	return 0;
}

int command_create(tcopy_client *client, const struct arguments *arguments)
{
	tcopy_create_options options = {
		.size = sizeof(options),
		.device = arguments->device,
		.mode = arguments->mode,
		.sharing = arguments->sharing,
		.strides = strides_of(arguments),
		.pinned = arguments->given & OPTION(PINNED),
	};
	tcopy_dtype dtype = arguments->dtype ? arguments->dtype : TCOPY_FLOAT32;
	const char *name = arguments->operands[0];
	tcopy_tensor tensor;

	if (tcopy_create(client, dtype, arguments->shape.rank, arguments->shape.values, &options,
	                 &tensor) != TCOPY_OK)
		return fail_to("create '%s'", name);
	return publish_alone(client, arguments, name, tensor);
}

static int publish_view(tcopy_client *client, const struct arguments *arguments,
                        tcopy_tensor tensor)
{
	tcopy_reinterpret_options options = {
		.size = sizeof(options),
		.strides = strides_of(arguments),
		.offset = arguments->offset,
		.dtype = arguments->dtype,
		.conjugate = arguments->given & OPTION(CONJUGATE),
		.negate = arguments->given & OPTION(NEGATE),
	};
	const char *base_text = arguments->operands[0];
	struct dims shape = arguments->shape;
	struct dims strides;

	if (arguments->given & OPTION(SLICE)) {
		if (slices_apply(&arguments->slices, client, base_text, &tensor, &shape,
		                 &strides) != 0)
			return EXIT_FAILURE;
		options.strides = strides.values;
	}
	if (tcopy_reinterpret(client, tensor, shape.rank, shape.values, &options, &tensor) !=
	    TCOPY_OK)
		return fail_to("reinterpret '%s'", base_text);
	return publish_alone(client, arguments, arguments->operands[1], tensor);
}

int command_reinterpret(tcopy_client *client, const struct arguments *arguments)
{
	const char *base_text = arguments->operands[0];
	tcopy_status status;
	struct ref base;
	int r;

	/* The view is writable if this user may write its base. */
	status = ref_open(client, base_text, true, &base);
	if (status == TCOPY_ERROR_PERMISSION_DENIED) {
		ref_close(&base);
		status = ref_open(client, base_text, false, &base);
	}
	r = status == TCOPY_OK ? publish_view(client, arguments, base.entry.tensor)
	                       : fail_to("reinterpret '%s'", base_text);
	ref_close(&base);
	return r;
}

int command_copy(tcopy_client *client, const struct arguments *arguments)
{
	tcopy_copy_options options = { .size = sizeof(options),
		                       .reshape = arguments->given & OPTION(RESHAPE) };
	const char *from = arguments->operands[0];
	const char *to = arguments->operands[1];
	struct ref source, destination = { 0 };
	int r = 0;

	if (ref_open(client, from, false, &source) != TCOPY_OK ||
	    ref_open(client, to, true, &destination) != TCOPY_OK ||
	    tcopy_copy(client, destination.entry.tensor, source.entry.tensor, &options) != TCOPY_OK)
		r = fail_to("copy '%s' to '%s'", from, to);
	else if (arguments->given & OPTION(JSON))
		print_json(json_pack("{s:s, s:s}", "source", from, "destination", to));

	ref_close(&source);
	ref_close(&destination);
	return r;
}

static int delete_name(tcopy_client *client, const char *name, bool may_be_gone, json_t *deleted)
{
	tcopy_status status = tcopy_unpublish(client, name);

	if (status == TCOPY_OK)
		json_array_append_new(deleted, json_string(name));
	else if (status != TCOPY_ERROR_NOT_FOUND || !may_be_gone)
		return fail_to("delete '%s'", name);
	return 0;
}

static int delete_all_names(tcopy_client *client, json_t *deleted)
{
	json_t *names, *name;
	int r = 0;
	size_t i;

	if (report_fetch(client, tcopy_report_names, "list the names", &names) != 0)
		return EXIT_FAILURE;

	json_array_foreach(names, i, name)
		r |= delete_name(client, string_at(name, "name"), true, deleted);
	json_decref(names);
	return r;
}

/* As rm does, this goes on after a failure. */
int command_delete(tcopy_client *client, const struct arguments *arguments)
{
	json_t *deleted = json_array();
	int r = arguments->given & OPTION(ALL) ? delete_all_names(client, deleted) : 0;

	for (int i = 0; i < arguments->n_operands; i++)
		r |= delete_name(client, arguments->operands[i], false, deleted);

	if (arguments->given & OPTION(JSON))
		print_json(json_pack("{s:O}", "deleted", deleted));
	json_decref(deleted);
	return r;
}
