/* Saving: the format lays the whole file out first, and then the values stream into it. */
#include <stdlib.h>

#include "client/api/api.h"
#include "client/files/format_table.h"
#include "client/files/meter.h"
#include "client/files/pieces.h"
#include "client/files/replacement.h"
#include "client/files/tie_notes.h"

struct save {
	tcopy_client *client;
	const tcopy_entry *entries;
	struct contents contents; /* with a tensor for each entry */
	struct header header;
	struct replacement *file;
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

static int start_file(struct save *save, const char *path, struct error *error)
{
	int64_t n_bytes = 0;

	for (size_t i = 0; i < save->contents.n_tensors; i++)
		n_bytes += save->contents.tensors[i].n_bytes;

	save->meter.total_bytes = n_bytes;
	if (replacement_new(path, (int64_t)save->header.n_bytes + n_bytes, &save->file, error) < 0)
		return -1;
	return replacement_append(save->file, save->header.bytes, save->header.n_bytes, error);
}

static int write_piece(const struct piece *piece, void *context, struct error *error)
{
	struct save *save = context;

	if (api_check(tcopy_read(save->client, &piece->array, piece->view, NULL), error) < 0 ||
	    replacement_append(save->file, piece->array.data, piece->n_bytes, error) < 0)
		return -1;
	return meter_add(&save->meter, piece->n_bytes, error);
}

static int write_tensors(void *context, struct error *error)
{
	struct save *save = context;
	size_t *order;
	int r = 0;

	save->buffer = malloc(PIECE_MAX_BYTES);
	if (!save->buffer)
		return error_no_memory(error);
	if (contents_file_order(&save->contents, &order, error) < 0)
		return -1;

	for (size_t i = 0; r == 0 && i < save->contents.n_tensors; i++) {
		const struct stored_tensor *stored = &save->contents.tensors[order[i]];

		if (pieces_visit(save->client, save->entries[order[i]].tensor, save->buffer,
		                 (tcopy_dtype)stored->layout.dtype, write_piece, save, error) < 0)
			r = error_prefix(error, "tensor %s", text_quote(stored->key).chars);
	}
	free(order);
	return r < 0 ? r : replacement_flush(save->file, error);
}

static void save_deinit(struct save *save)
{
	free(save->buffer);
	replacement_free(save->file);
	free(save->header.bytes);
	contents_deinit(&save->contents);
}

tcopy_status tcopy_save(tcopy_client *client, const char *path, const tcopy_entry *entries,
                        size_t n_entries, const tcopy_save_options *options)
{
	struct save save = { .client = client, .entries = entries };
	const struct format *format;
	tcopy_save_options ours;
	struct error error;
	int r = 0;

	if (api_require(client, &error) < 0 || api_require(path, &error) < 0 ||
	    (n_entries > 0 && api_require(entries, &error) < 0) ||
	    api_read_struct(&ours, options, &error) < 0)
		return api_return(-1, &error);

	meter_init(&save.meter, ours.progress, ours.context);
	if (format_for_saving(path, &format, &error) < 0 ||
	    list_contents(&save, n_entries, &ours, &error) < 0 ||
	    format->lay_out(&save.contents, &save.header, &error) < 0 ||
	    start_file(&save, path, &error) < 0 ||
	    meter_run_reporting(&save.meter, write_tensors, &save, &error) < 0 ||
	    replacement_commit(save.file, &error) < 0)
		r = error_prefix(&error, "cannot save %s", text_quote(path).chars);

	save_deinit(&save);
	return api_return(r, &error);
}
