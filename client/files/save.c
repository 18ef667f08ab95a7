/* Saving: the format lays the whole file out first, and then the values stream into it. */
#include <stdlib.h>

#include "client/api/api.h"
#include "client/files/descriptor.h"
#include "client/files/format_table.h"
#include "client/files/meter.h"
#include "client/files/pieces.h"
#include "client/files/sink.h"
#include "client/files/tie_notes.h"

struct save {
	tcopy_client *client;
	const char *path; /* NULL to write to fd */
	int fd;
	const tcopy_entry *entries;
	struct contents contents; /* with a tensor for each entry */
	struct header header;
	struct sink sink;
	void *buffer;
	struct meter meter;
};

static int list_entry(struct save *save, const tcopy_entry *entry, struct error *error)
{
	tcopy_tensor_info info = { .size = sizeof(info) };
	struct layout layout;

	if (api_check(tcopy_describe(save->client, entry->tensor, &info), error) < 0 ||
	    layout_init(&layout, info.dtype, info.rank, info.shape, NULL, 0, error) < 0)
		return -1;
	return contents_add_tensor(&save->contents, entry->key, &layout, 0, error);
}

static int list_contents(struct save *save, size_t n_entries, const tcopy_save_options *options,
                         struct error *error)
{
	if (options->n_metadata > 0 && api_require(options->metadata, error) < 0)
		return -1;

	for (size_t i = 0; i < n_entries; i++)
		if (list_entry(save, &save->entries[i], error) < 0)
			return error_prefix(error, "entry %zu", i);
	for (size_t i = 0; i < options->n_metadata; i++)
		if (contents_add_metadatum(&save->contents, options->metadata[i].key,
		                           options->metadata[i].value, error) < 0)
			return -1;
	return tie_notes_add(save->client, save->entries, &save->contents, error);
}

static int lay_out(struct save *save, size_t n_entries, const tcopy_save_options *options,
                   struct error *error)
{
	const struct format *format;

	if (!save->path || descriptor_path_is_pipe(save->path))
		format = format_for_pipe(save->path);
	else if (format_for_saving(save->path, &format, error) < 0)
		return -1;
	if (list_contents(save, n_entries, options, error) < 0 ||
	    format->lay_out(&save->contents, &save->header, error) < 0)
		return -1;

	for (size_t i = 0; i < save->contents.n_tensors; i++)
		save->meter.total_bytes += save->contents.tensors[i].n_bytes;
	return 0;
}

static int start_file(struct save *save, struct error *error)
{
	int64_t n_bytes = (int64_t)save->header.n_bytes + save->meter.total_bytes;

	if ((save->path ? sink_open(&save->sink, save->path, n_bytes, error)
	                : sink_borrow(&save->sink, save->fd, error)) < 0)
		return -1;
	return sink_append(&save->sink, save->header.bytes, save->header.n_bytes, error);
}

static int write_piece(const struct piece *piece, void *context, struct error *error)
{
	struct save *save = context;

	if (api_check(tcopy_read(save->client, &piece->array, piece->view, NULL), error) < 0 ||
	    sink_append(&save->sink, piece->array.data, piece->n_bytes, error) < 0)
		return -1;
	return meter_add(&save->meter, piece->n_bytes, error);
}

static int write_file(void *context, struct error *error)
{
	struct save *save = context;
	size_t *order;
	int r = 0;

	save->buffer = malloc(PIECE_MAX_BYTES);
	if (!save->buffer)
		return error_no_memory(error);
	if (start_file(save, error) < 0 || contents_file_order(&save->contents, &order, error) < 0)
		return -1;

	for (size_t i = 0; r == 0 && i < save->contents.n_tensors; i++) {
		const struct stored_tensor *stored = &save->contents.tensors[order[i]];

		if (pieces_visit(save->client, save->entries[order[i]].tensor, save->buffer,
		                 (tcopy_dtype)stored->layout.dtype, write_piece, save, error) < 0)
			r = error_prefix(error, "tensor %s", text_quote(stored->key).chars);
	}
	free(order);
	return r < 0 ? r : sink_flush(&save->sink, error);
}

static void save_deinit(struct save *save)
{
	free(save->buffer);
	sink_deinit(&save->sink);
	free(save->header.bytes);
	contents_deinit(&save->contents);
}

static tcopy_status save_to(tcopy_client *client, const char *path, int fd,
                            const tcopy_entry *entries, size_t n_entries,
                            const tcopy_save_options *options)
{
	struct save save = { .client = client, .path = path, .fd = fd, .entries = entries };
	tcopy_save_options ours;
	struct error error;
	int r = 0;

	if (api_require(client, &error) < 0 ||
	    (n_entries > 0 && api_require(entries, &error) < 0) ||
	    api_read_struct(&ours, options, &error) < 0)
		return api_return(-1, &error);

	meter_init(&save.meter, ours.progress, ours.context);
	if (lay_out(&save, n_entries, &ours, &error) < 0 ||
	    meter_run_reporting(&save.meter, write_file, &save, &error) < 0 ||
	    sink_commit(&save.sink, &error) < 0)
		r = error_prefix(&error, "cannot save %s%s", path ? "" : "to ",
		                 (path ? text_quote(path) : descriptor_name(fd)).chars);

	save_deinit(&save);
	return api_return(r, &error);
}

tcopy_status tcopy_save(tcopy_client *client, const char *path, const tcopy_entry *entries,
                        size_t n_entries, const tcopy_save_options *options)
{
	struct error error;

	if (api_require(path, &error) < 0)
		return api_return(-1, &error);
	return save_to(client, path, -1, entries, n_entries, options);
}

tcopy_status tcopy_save_fd(tcopy_client *client, int fd, const tcopy_entry *entries,
                           size_t n_entries, const tcopy_save_options *options)
{
	return save_to(client, NULL, fd, entries, n_entries, options);
}
