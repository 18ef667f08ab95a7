#include "client/files/checkpoint_open.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "client/files/folder.h"
#include "client/files/format_table.h"
#include "client/files/hub.h"
#include "client/files/shards.h"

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

static int open_pipe(struct checkpoint *checkpoint, const char *path, struct error *error)
{
	checkpoint->path = strdup(path);
	if (!checkpoint->path)
		return error_no_memory(error);
	if (checkpoint_add_input(checkpoint, NULL, error) < 0 ||
	    input_open_pipe(&checkpoint->files->input, path, error) < 0)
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
			r = error_prefix(error, "%s", text_quote(name).chars);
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
	if (exists && S_ISFIFO(status.st_mode))
		return open_pipe(checkpoint, path, error);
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

int checkpoint_open_fd(struct checkpoint *checkpoint, int fd, struct error *error)
{
	if (checkpoint_add_input(checkpoint, NULL, error) < 0 ||
	    input_open_fd(&checkpoint->files->input, fd, error) < 0)
		return -1;
	return format_list(NULL, &checkpoint->files->input, &checkpoint->contents, error);
}
