#include "client/files/checkpoint.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* Always fails. */
static int blame(const char *name, struct error *error)
{
	return name ? error_prefix(error, "%s", text_quote(name).chars) : -1;
}

int checkpoint_add_input(struct checkpoint *checkpoint, const char *name, struct error *error)
{
	struct checkpoint_file *file = reallocarray(checkpoint->files, checkpoint->n_files + 1,
	                                            sizeof(*file));

	if (!file)
		return error_no_memory(error);

	checkpoint->files = file;
	file += checkpoint->n_files++;
	*file = (struct checkpoint_file){ .input.fd = -1, .name = name ? strdup(name) : NULL };
	return name && !file->name ? error_no_memory(error) : 0;
}

int checkpoint_add_file(struct checkpoint *checkpoint, const char *path, const char *name,
                        struct error *error)
{
	if (checkpoint_add_input(checkpoint, name, error) < 0)
		return -1;
	return input_open(&checkpoint->files[checkpoint->n_files - 1].input, path, error);
}

bool checkpoint_is_pipe(const struct checkpoint *checkpoint)
{
	return checkpoint->n_files == 1 && checkpoint->files->input.pipe;
}

void checkpoint_deinit(struct checkpoint *checkpoint)
{
	for (size_t i = 0; i < checkpoint->n_files; i++) {
		input_close(&checkpoint->files[i].input);
		free(checkpoint->files[i].name);
	}
	free(checkpoint->files);
	free(checkpoint->path);
	config_deinit(&checkpoint->config);
	contents_deinit(&checkpoint->contents);
	*checkpoint = (struct checkpoint){ 0 };
}

static void swap_bytes(void *elements, int64_t n_bytes, enum dtype dtype)
{
	int64_t number_bytes = dtype_size(dtype) /
	                       (dtype_kind(dtype) == DTYPE_KIND_COMPLEX ? 2 : 1);
	int64_t count = n_bytes / number_bytes;
	uint16_t *shorts = elements;
	uint32_t *ints = elements;
	uint64_t *longs = elements;

	for (int64_t i = 0; number_bytes == 2 && i < count; i++)
		shorts[i] = be16toh(shorts[i]);
	for (int64_t i = 0; number_bytes == 4 && i < count; i++)
		ints[i] = be32toh(ints[i]);
	for (int64_t i = 0; number_bytes == 8 && i < count; i++)
		longs[i] = be64toh(longs[i]);
}

int checkpoint_read(const struct checkpoint *checkpoint, const struct stored_tensor *tensor,
                    int64_t offset, void *buffer, int64_t n_bytes, struct error *error)
{
	const struct checkpoint_file *file = &checkpoint->files[tensor->file];

	if (input_read(&file->input, tensor->position + offset, buffer, n_bytes, error) < 0)
		return blame(file->name, error);
	if (tensor->big_endian)
		swap_bytes(buffer, n_bytes, tensor->layout.dtype);
	return 0;
}

int checkpoint_finish(const struct checkpoint *checkpoint, struct error *error)
{
	for (size_t i = 0; i < checkpoint->n_files; i++)
		if (input_finish(&checkpoint->files[i].input, error) < 0)
			return blame(checkpoint->files[i].name, error);
	return 0;
}
