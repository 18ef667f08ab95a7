/*
 * Loading goes in steps, the cheap refusals first: check the arguments, list the files, create
 * every tensor, fill them, publish. Until that last step only this client's handles hold anything.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "client/formats/fill.h"
#include "client/lib/bundle.h"
#include "client/lib/devices.h"
#include "client/lib/tensor.h"

/* A handle, its dimensions aside, with its shares of the table, the entries and the order. */
#define HANDLE_BYTES (sizeof(struct handle) + 64)

struct load {
	const char *path;
	tcopy_load_options options;
	struct device_id device;
	struct checkpoint checkpoint;
	struct meter meter;
	struct fill fill;
	size_t n_created; /* of the order */
};

struct item_message {
	Tcopy__Create__Item item;
	Tcopy__Layout message;
	struct layout layout;
};

static int check_options(struct load *load, struct error *error)
{
	enum dtype dtype;

	if ((load->options.dtype && dtype_from_number(load->options.dtype, &dtype, error) < 0) ||
	    devices_resolve(load->fill.client, load->options.device, &load->device, error) < 0)
		return -1;

	load->fill.dtype = load->options.dtype;
	load->fill.to_host = device_id_is_host(&load->device);
	return 0;
}

static int get_layout(const struct load *load, const struct stored_tensor *stored,
                      struct layout *layout, struct error *error)
{
	enum dtype dtype = fill_dtype(&load->fill, stored);
	unsigned rank = stored->layout.rank;

	if (!dtype_converts(dtype, stored->layout.dtype))
		return error_set(error, ERROR_UNSUPPORTED, "%s does not convert to %s",
		                 dtype_name(stored->layout.dtype), dtype_name(dtype));
	return layout_init(layout, dtype, rank, stored->dims, stored->dims + rank, 0, error);
}

/* Counts the memory that is still to come: the handles, and the publish's copy of the metadata. */
static int charge_rest(struct contents *contents, struct error *error)
{
	size_t n_bytes = 0;

	for (size_t i = 0; i < contents->n_tensors; i++)
		n_bytes += HANDLE_BYTES + 2 * contents->tensors[i].layout.rank * sizeof(int64_t);
	for (size_t i = 0; i < contents->n_metadata; i++)
		n_bytes += strlen(contents->metadata[i].key) + strlen(contents->metadata[i].value);
	return contents_charge(contents, n_bytes, error);
}

static int list_tensors(void *context, struct error *error)
{
	struct load *load = context;
	struct contents *contents = &load->checkpoint.contents;
	struct fill *fill = &load->fill;

	if (checkpoint_open(&load->checkpoint, load->path, &load->meter, error) < 0 ||
	    charge_rest(contents, error) < 0 ||
	    contents_file_order(contents, &fill->order, error) < 0)
		return -1;
	fill->entries = calloc(MAX(contents->n_tensors, 1), sizeof(*fill->entries));
	if (!fill->entries)
		return error_no_memory(error);

	for (size_t i = 0; i < contents->n_tensors; i++) {
		size_t index = fill->order[i];
		const struct stored_tensor *stored = &contents->tensors[index];
		struct layout layout;

		if (get_layout(load, stored, &layout, error) < 0)
			return error_prefix(error, "tensor %s", text_quote(stored->key).chars);
		if (stored->twin == index)
			fill->order[fill->n_ordered++] = index;
	}
	return 0;
}

static const struct stored_tensor *stored_at(const struct load *load, size_t place)
{
	return &load->checkpoint.contents.tensors[load->fill.order[place]];
}

/* Creates the next tensors, as many as one request can. They lie side by side in one segment. */
static int create_some(struct load *load, struct error *error)
{
	size_t most = load->options.sharing == TCOPY_SHARING_IPC ? 1 : WIRE_BATCH_ENTRIES;
	size_t count = MIN(load->fill.n_ordered - load->n_created, most);
	struct item_message *messages = calloc(count, sizeof(*messages));
	Tcopy__Create__Item *items[WIRE_BATCH_ENTRIES];
	tcopy_tensor tensors[WIRE_BATCH_ENTRIES];
	Tcopy__Create create = TCOPY__CREATE__INIT;
	int r = messages ? 0 : error_no_memory(error);

	for (size_t i = 0; r == 0 && i < count; i++) {
		r = get_layout(load, stored_at(load, load->n_created + i), &messages[i].layout,
		               error);
		messages[i].message = wire_from_layout(&messages[i].layout);
		items[i] = &messages[i].item;
		tcopy__create__item__init(items[i]);
		items[i]->layout = &messages[i].message;
	}

	create.items = items;
	create.n_items = count;
	create.device = wire_from_device_id(&load->device);
	create.mode = load->options.mode;
	create.sharing = (Tcopy__Sharing)load->options.sharing;
	create.uninitialised = true;
	if (r == 0)
		r = tensors_create(load->fill.client, &create, tensors, error);
	for (size_t i = 0; r == 0 && i < count; i++)
		load->fill.entries[load->fill.order[load->n_created++]].tensor = tensors[i];
	free(messages);
	return r;
}

static int make_tensors(void *context, struct error *error)
{
	struct load *load = context;

	while (load->n_created < load->fill.n_ordered)
		if (create_some(load, error) < 0 || meter_add(&load->meter, 0, error) < 0)
			return -1;
	if (fill_run(&load->fill, error) < 0)
		return -1;
	return checkpoint_check_unchanged(&load->checkpoint, error);
}

static int publish(const struct load *load, const char *name, uint64_t *version,
                   struct error *error)
{
	const struct contents *contents = &load->checkpoint.contents;
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = contents->metadata,
		                          .n_metadata = contents->n_metadata,
		                          .if_version = load->options.if_version };
	tcopy_entry *entries = load->fill.entries;

	for (size_t i = 0; i < contents->n_tensors; i++)
		entries[i] = (tcopy_entry){ contents->tensors[i].key,
			                    entries[contents->tensors[i].twin].tensor };
	return api_check(tcopy_publish(load->fill.client, name, entries, contents->n_tensors,
	                               &options, version),
	                 error);
}

static int load_run(struct load *load, const char *name, uint64_t *version, struct error *error)
{
	if (api_check_name(name, error) < 0 || check_options(load, error) < 0 ||
	    publish_try(load->fill.client, name, load->options.if_version, error) < 0 ||
	    meter_run(&load->meter, list_tensors, load, error) < 0)
		return -1;

	for (size_t i = 0; i < load->fill.n_ordered; i++)
		load->meter.total_bytes += stored_at(load, i)->n_bytes;
	if (meter_run_reporting(&load->meter, make_tensors, load, error) < 0)
		return -1;
	return publish(load, name, version, error);
}

static void load_deinit(struct load *load)
{
	for (size_t i = 0; i < load->n_created; i++)
		tcopy_delete(load->fill.client, load->fill.entries[load->fill.order[i]].tensor);
	free(load->fill.entries);
	free(load->fill.order);
	checkpoint_deinit(&load->checkpoint);
}

tcopy_status tcopy_load(tcopy_client *client, const char *path, const char *name,
                        const tcopy_load_options *options, uint64_t *version)
{
	struct load load = { .path = path };
	struct error error;
	int r = 0;

	if (api_require(client, &error) < 0 || api_require(path, &error) < 0 ||
	    api_require(name, &error) < 0 || api_read_struct(&load.options, options, &error) < 0)
		return api_return(-1, &error);

	load.fill = (struct fill){ .client = client,
		                   .checkpoint = &load.checkpoint,
		                   .meter = &load.meter };
	meter_init(&load.meter, load.options.progress, load.options.context);
	if (load_run(&load, name, version, &error) < 0)
		r = error_prefix(&error, "cannot load %s", text_quote(path).chars);

	load_deinit(&load);
	return api_return(r, &error);
}
