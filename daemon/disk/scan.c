#include "daemon/disk/scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/log.h"

struct held {
	struct stored *stored;
	struct held *next;
};

static int add_unreadable(struct folder *folder, struct name_key key, struct error *error)
{
	struct unreadable *unreadable = calloc(1, sizeof(*unreadable));

	if (!unreadable)
		return error_no_memory(error);

	/* At its last end there is nobody to serve, and the daemon has said so already. */
	if (folder->writer)
		log_warning("cannot serve a persistent name: %s", error->message);
	unreadable->key = key;
	unreadable->error = *error;
	if (table_add(&folder->unreadables, &unreadable->link, &unreadable->key, sizeof(key),
	              error) < 0) {
		free(unreadable);
		return -1;
	}
	return 0; // NOLINT(clang-analyzer-unix.Malloc): the table has it
}

struct unreadable *unreadable_find(const struct folder *folder, const char *name)
{
	struct name_key key;

	if (!folder || table_count(&folder->unreadables) == 0)
		return NULL;
	key = name_key_of(name);
	return table_find(&folder->unreadables, &key, sizeof(key));
}

void unreadable_free(struct folder *folder, struct unreadable *unreadable)
{
	if (!unreadable)
		return;

	table_remove(&folder->unreadables, &unreadable->link);
	for (size_t i = 0; i < unreadable->n_files; i++)
		data_file_unref(folder, unreadable->files[i]);
	free((void *)unreadable->files);
	free(unreadable);
}

static int read_name(struct folder *folder, struct name_key key, name_visitor *visit, void *context,
                     struct error *error)
{
	struct name_facts *facts;
	int r;

	if (name_file_read(folder, key, &facts, error) < 0)
		return error->code == ERROR_OUT_OF_MEMORY || error->code == ERROR_LIMIT
		               ? -1
		               : add_unreadable(folder, key, error);

	r = visit(context, facts, error);
	stored_unref(facts->stored);
	free(facts);
	return r;
}

/* An unreadable name keeps all of its files. Any other that has no reference goes with this one. */
static int review_data(struct folder *folder, struct name_key key, uint64_t id, struct error *error)
{
	struct unreadable *unreadable = table_find(&folder->unreadables, &key, sizeof(key));
	struct data_file *file, **files;
	struct stat status = { 0 };

	if (!unreadable) {
		if (data_file_get(folder, key, id, geteuid(), 0, &file, error) < 0)
			return -1;
		data_file_unref(folder, file);
		return 0;
	}

	files = (struct data_file **)reallocarray(
		(void *)unreadable->files, unreadable->n_files + 1, sizeof(struct data_file *));
	if (!files)
		return error_no_memory(error);
	unreadable->files = files;
	fstatat(folder->directory->fd, file_name_of_data(key, id).chars, &status, 0);
	if (data_file_get(folder, key, id, geteuid(), (uint64_t)status.st_size,
	                  &files[unreadable->n_files], error) < 0)
		return -1;
	unreadable->n_files++;
	return 0;
}

/* After a reboot each is a wait for the disk, and these can all be under way at once. */
static void ask_for_names(const struct directory *directory, DIR *listing)
{
	const struct dirent *entry;

	while ((entry = readdir(listing))) {
		struct error when_it_is_read;
		struct name_key key;
		struct file file;
		uint64_t id;
		const char *kind = file_name_parse(entry->d_name, &key, &id);

		if (!kind || strcmp(kind, "name") != 0)
			continue;
		if (file_open(&file, directory, file_name_of_key(key, kind), O_RDONLY,
		              &when_it_is_read) == 0)
			posix_fadvise(file.fd, 0, FILE_MAX_BODY_BYTES, POSIX_FADV_WILLNEED);
		file_close(&file);
	}
}

/* Without @visit, it goes through the files that are not names'. */
static int list(struct folder *folder, DIR *listing, name_visitor *visit, void *context,
                struct error *error)
{
	const struct dirent *entry;

	rewinddir(listing);
	for (errno = 0; (entry = readdir(listing)); errno = 0) {
		struct name_key key;
		uint64_t id = 0;
		const char *kind = file_name_parse(entry->d_name, &key, &id);

		if (!kind || (strcmp(kind, "name") == 0) != (visit != NULL))
			continue;
		if (strcmp(kind, "new") == 0)
			file_remove(folder->directory, file_name_of_key(key, kind), MAGIC_NAME);
		else if ((visit ? read_name(folder, key, visit, context, error)
		                : review_data(folder, key, id, error)) < 0)
			return -1;
	}
	return errno ? error_errno(error, errno, "cannot list %s", folder->directory->path) : 0;
}

int folder_scan(struct folder *folder, name_visitor *visit, void *context, struct error *error)
{
	int fd = openat(folder->directory->fd, ".", O_RDONLY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	int r;

	if (!listing) {
		error_errno(error, errno, "cannot list %s", folder->directory->path);
		if (fd >= 0)
			close(fd);
		return -1;
	}

	ask_for_names(folder->directory, listing);
	/* What the last daemon had renamed but not synced must not be undone after its old files
	 * go. */
	r = list(folder, listing, visit, context, error);
	folder->removes_unused = r == 0;
	if (r == 0 && directory_sync(folder->directory, error) < 0)
		log_warning("%s; unused files stay until the next start", error->message);
	else if (r == 0)
		r = list(folder, listing, NULL, NULL, error);
	closedir(listing);
	return r;
}

void folder_leave(struct folder *folder)
{
	folder->removes_unused = false;
	while (table_count(&folder->unreadables) > 0)
		unreadable_free(folder, table_first(&folder->unreadables));
}

static int hold(void *list, const struct name_facts *facts, struct error *error)
{
	struct held *held = malloc(sizeof(*held));

	if (!held)
		return error_no_memory(error);
	held->stored = stored_ref(facts->stored);
	LL_PREPEND(*(struct held **)list, held);
	return 0;
}

void directory_tidy(const struct directory *directory)
{
	struct held *held = NULL;
	struct folder folder;
	struct error error;

	folder_init(&folder, directory);
	if (folder_scan(&folder, hold, (void *)&held, &error) < 0)
		log_warning("%s", error.message);
	folder_leave(&folder);
	while (held) {
		struct held *next = held->next;

		stored_unref(held->stored);
		free(held);
		held = next;
	}
	folder_deinit(&folder);
}
