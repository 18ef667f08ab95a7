#include "client/formats/checkpoint.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "client/formats/folder.h"
#include "client/formats/hub.h"
#include "client/formats/shards.h"

/* Always fails. */
static int blame(const char *name, struct error *error)
{
	return name ? error_prefix(error, "%s", text_quote(name).chars) : -1;
}

int checkpoint_add_file(struct checkpoint *checkpoint, const char *path, const char *name,
                        struct error *error)
{
	struct checkpoint_file *file = reallocarray(checkpoint->files, checkpoint->n_files + 1,
	                                            sizeof(*file));

	if (!file)
		return error_no_memory(error);

	checkpoint->files = file;
	file += checkpoint->n_files++;
	*file = (struct checkpoint_file){ .input.fd = -1, .name = name ? strdup(name) : NULL };
	if (name && !file->name)
		return error_no_memory(error);
	return input_open(&file->input, path, error);
}

static int open_file(struct checkpoint *checkpoint, const char *path, const char *name,
                     struct meter *meter, struct error *error)
{
	const char *extension = strrchr(path, '.');

	checkpoint->path = strdup(path);
	if (!checkpoint->path)
		return error_no_memory(error);
	if (extension && strcasecmp(extension, ".json") == 0)
		return shards_list(checkpoint, path, meter, error);
	if (checkpoint_add_file(checkpoint, path, name, error) < 0)
		return -1;
	return format_list(path, &checkpoint->files->input, &checkpoint->contents, error);
}

static int open_folder(struct checkpoint *checkpoint, const char *folder, const char *variant,
                       struct meter *meter, struct error *error)
{
	char *name, *path;
	int r = 0;

	if (config_read(&checkpoint->config, folder, error) < 0 ||
	    folder_choose(folder, &checkpoint->config, variant, &name, error) < 0)
		return -1;

	if (asprintf(&path, "%s/%s", folder, name) < 0) {
		r = error_no_memory(error);
	} else {
		if (open_file(checkpoint, path, name, meter, error) < 0)
			r = blame(name, error);
		free(path);
	}
	free(name);
	return r;
}

/* A model's file is as quantised as its folder is. Nothing else there matters to it. */
static int read_config_beside(struct checkpoint *checkpoint, const char *path, struct error *error)
{
	const char *slash = strrchr(path, '/');
	struct config config = { 0 };
	struct error ignored;
	char *folder;

	if (!folder_is_model_name(slash ? slash + 1 : path))
		return 0;
	folder = slash ? strndup(path, slash - path) : strdup(".");
	if (!folder)
		return error_no_memory(error);

	config_read(&config, folder, &ignored);
	checkpoint->config.quantisation = config.quantisation;
	config_deinit(&config);
	free(folder);
	return 0;
}

int checkpoint_open(struct checkpoint *checkpoint, const char *path, const char *variant,
                    struct meter *meter, struct error *error)
{
	struct stat status;
	bool exists = stat(path, &status) == 0;

	if (exists && S_ISDIR(status.st_mode))
		return open_folder(checkpoint, path, variant, meter, error);
	if (exists && variant)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "it is a file, and a variant chooses among a folder's files: name "
		                 "the folder, or give no variant");
	if (!exists && lstat(path, &status) < 0 && errno == ENOENT &&
	    hub_refuse_id(path, error) < 0)
		return -1;

	if (open_file(checkpoint, path, NULL, meter, error) < 0)
		return -1;
	return read_config_beside(checkpoint, path, error);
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

int checkpoint_check_unchanged(const struct checkpoint *checkpoint, struct error *error)
{
	for (size_t i = 0; i < checkpoint->n_files; i++)
		if (input_check_unchanged(&checkpoint->files[i].input, error) < 0)
			return blame(checkpoint->files[i].name, error);
	return 0;
}
