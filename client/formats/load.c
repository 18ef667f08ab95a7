/*
 * Loading goes in steps, the cheap refusals first: check the arguments, list the file, create every
 * tensor, fill them, publish. Until that last step only this client's handles hold anything.
 */
#include <stdlib.h>

#include "client/formats/format.h"
#include "client/formats/pieces.h"
#include "client/lib/api.h"
#include "src/device/device.h"

struct load {
	tcopy_client *client;
	tcopy_load_options options;
	bool to_host;
	struct input input;
	struct contents contents;
	tcopy_entry *entries; /* one for each of the contents' tensors that is created so far */
	size_t n_entries;
	void *buffer;
};

/* Where the pieces of one tensor come from. */
struct source {
	const struct load *load;
	int64_t position;
};

static int check_options(struct load *load, struct error *error)
{
	struct device_name device;
	enum dtype dtype;

	if (load->options.dtype && dtype_from_number(load->options.dtype, &dtype, error) < 0)
		return -1;
	if (device_name_parse(load->options.device ? load->options.device : "cpu", &device, error) <
	    0)
		return -1;

	load->to_host = device.ordinal < 0 && device_id_is_host(&device.id);
	return 0;
}

static enum dtype loaded_dtype(const struct load *load, enum dtype stored)
{
	bool casts = load->options.dtype && dtype_kind(stored) == DTYPE_KIND_FLOAT;

	return casts ? (enum dtype)load->options.dtype : stored;
}

static int create_tensor(const struct load *load, const struct stored_tensor *stored,
                         tcopy_tensor *tensor, struct error *error)
{
	tcopy_create_options options = {
		.size = sizeof(options),
		.device = load->options.device,
		.mode = load->options.mode,
		.sharing = load->options.sharing,
		.uninitialised = true,
	};
	enum dtype dtype = loaded_dtype(load, stored->layout.dtype);
	struct layout layout;

	layout_unpack(&stored->layout, stored->dims, &layout);
	if (!dtype_converts(dtype, layout.dtype))
		return error_set(error, ERROR_UNSUPPORTED, "%s does not convert to %s",
		                 dtype_name(layout.dtype), dtype_name(dtype));

	return api_check(tcopy_create(load->client, (tcopy_dtype)dtype, (int)layout.rank,
	                              layout.shape, &options, tensor),
	                 error);
}

static int create_tensors(struct load *load, struct error *error)
{
	load->entries = calloc(MAX(load->contents.n_tensors, 1), sizeof(*load->entries));
	if (!load->entries)
		return error_no_memory(error);

	for (size_t i = 0; i < load->contents.n_tensors; i++) {
		const struct stored_tensor *stored = &load->contents.tensors[i];

		if (create_tensor(load, stored, &load->entries[i].tensor, error) < 0)
			return error_prefix(error, "tensor %s", text_quote(stored->key).chars);
		load->entries[load->n_entries++].key = stored->key;
	}
	return 0;
}

static int fill_in_place(const struct load *load, const struct stored_tensor *stored,
                         tcopy_tensor tensor, struct error *error)
{
	tcopy_mapping *mapping;
	int r;

	if (api_check(tcopy_map(load->client, tensor, &mapping), error) < 0)
		return -1;

	r = input_read(&load->input, stored->position, tcopy_mapping_data(mapping), stored->n_bytes,
	               error);
	tcopy_unmap(mapping);
	return r;
}

static int fill_piece(const struct piece *piece, void *context, struct error *error)
{
	const struct source *source = context;

	if (input_read(&source->load->input, source->position + piece->position, piece->array.data,
	               piece->n_bytes, error) < 0)
		return -1;
	return api_check(tcopy_write(source->load->client, piece->view, &piece->array, NULL),
	                 error);
}

static int fill_tensor(const struct load *load, const struct stored_tensor *stored,
                       tcopy_tensor tensor, struct error *error)
{
	struct source source = { load, stored->position };
	enum dtype dtype = stored->layout.dtype;

	/* A GPU tensor is never mapped: that would load the driver into this process. */
	if (load->to_host && loaded_dtype(load, dtype) == dtype)
		return fill_in_place(load, stored, tensor, error);
	return pieces_visit(load->client, tensor, load->buffer, (tcopy_dtype)dtype, fill_piece,
	                    &source, error);
}

static int fill_tensors(struct load *load, struct error *error)
{
	size_t *order;
	int r = 0;

	load->buffer = malloc(PIECE_MAX_BYTES);
	if (!load->buffer)
		return error_no_memory(error);
	if (contents_file_order(&load->contents, &order, error) < 0)
		return -1;

	for (size_t i = 0; r == 0 && i < load->n_entries; i++) {
		const struct stored_tensor *stored = &load->contents.tensors[order[i]];

		if (fill_tensor(load, stored, load->entries[order[i]].tensor, error) < 0)
			r = error_prefix(error, "tensor %s", text_quote(stored->key).chars);
	}
	free(order);
	return r;
}

static int publish(const struct load *load, const char *name, uint64_t *version,
                   struct error *error)
{
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = load->contents.metadata,
		                          .n_metadata = load->contents.n_metadata };

	return api_check(tcopy_publish(load->client, name, load->entries, load->n_entries, &options,
	                               version),
	                 error);
}

static void load_deinit(struct load *load)
{
	for (size_t i = 0; i < load->n_entries; i++)
		tcopy_delete(load->client, load->entries[i].tensor);
	free(load->entries);
	free(load->buffer);
	contents_deinit(&load->contents);
	input_close(&load->input);
}

tcopy_status tcopy_load(tcopy_client *client, const char *path, const char *name,
                        const tcopy_load_options *options, uint64_t *version)
{
	struct load load = { .client = client, .input.fd = -1 };
	struct error error;
	int r = 0;

	if (api_require(client, &error) < 0 || api_require(path, &error) < 0 ||
	    api_require(name, &error) < 0 ||
	    api_read_struct(&load.options, sizeof(load.options), options, &error) < 0)
		return api_return(-1, &error);

	if (check_options(&load, &error) < 0 || api_check_name(name, &error) < 0 ||
	    input_open(&load.input, path, &error) < 0 ||
	    format_for_loading(path)->list(&load.input, &load.contents, &error) < 0 ||
	    create_tensors(&load, &error) < 0 || fill_tensors(&load, &error) < 0 ||
	    publish(&load, name, version, &error) < 0)
		r = error_prefix(&error, "cannot load %s", text_quote(path).chars);

	load_deinit(&load);
	return api_return(r, &error);
}
