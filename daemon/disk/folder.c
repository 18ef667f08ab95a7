#include "daemon/disk/folder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <utlist.h>

#include "src/base/hash.h"
#include "src/base/thread.h"

/* Reads that wait for the disk leave processors idle, and a queue keeps the disk busy. */
#define MIN_READING_THREADS 4
#define MAX_READING_THREADS 8

void folder_init(struct folder *folder, const struct directory *directory)
{
	struct statvfs system = { 0 };

	fstatvfs(directory->fd, &system);
	*folder = (struct folder){ .directory = directory,
		                   .n_total_bytes = (uint64_t)system.f_blocks * system.f_frsize,
		                   .bytes_limit = UINT64_MAX,
		                   .user_bytes_limit = UINT64_MAX };
}

int folder_start(struct folder *folder, struct event_base *base, struct device *host,
                 struct error *error)
{
	unsigned n_threads = MIN(thread_count_processors(), MAX_READING_THREADS);

	folder->host = host;
	if (worker_new(base, NULL, &folder->writer, error) < 0 ||
	    worker_new(base, NULL, &folder->reader, error) < 0)
		return -1;
	return thread_pool_new(MAX(n_threads, MIN_READING_THREADS), &folder->pool, error);
}

bool folder_is_idle(const struct folder *folder)
{
	return !folder->reader ||
	       (worker_is_idle(folder->writer) && worker_is_idle(folder->reader));
}

/* Returns whether more are left. */
static bool remove_first(const struct folder *folder, struct data_file **list)
{
	struct data_file *file = *list;

	*list = file->next;
	file_remove(folder->directory, file_name_of_data(file->which.key, file->which.id),
	            MAGIC_DATA);
	free(file);
	return *list != NULL;
}

void folder_deinit(struct folder *folder)
{
	struct payer *payer;

	while (folder->doomed)
		remove_first(folder, &folder->doomed);
	worker_free(folder->writer);
	worker_free(folder->reader);
	if (folder->pool)
		thread_pool_free(folder->pool);
	while ((payer = table_first(&folder->payers))) {
		table_remove(&folder->payers, &payer->link);
		free(payer);
	}
}

uint64_t folder_left(const struct folder *folder)
{
	return folder->bytes_limit - MIN(folder->bytes_limit, folder->n_bytes);
}

uint64_t folder_left_for_user(const struct folder *folder, uid_t uid)
{
	const struct payer *payer = table_find(&folder->payers, &uid, sizeof(uid));

	return folder->user_bytes_limit - MIN(payer ? payer->n_bytes : 0, folder->user_bytes_limit);
}

static int get_payer(struct folder *folder, uid_t uid, struct payer **payerp, struct error *error)
{
	struct payer *payer = table_find(&folder->payers, &uid, sizeof(uid));

	if (!payer) {
		payer = calloc(1, sizeof(*payer));
		if (!payer)
			return error_no_memory(error);
		payer->uid = uid;
		if (table_add(&folder->payers, &payer->link, &payer->uid, sizeof(uid), error) < 0) {
			free(payer);
			return -1;
		}
	}
	*payerp = payer;
	return 0;
}

int data_file_get(struct folder *folder, struct name_key key, uint64_t id, uid_t uid,
                  uint64_t n_bytes, struct data_file **filep, struct error *error)
{
	struct data_file wanted = { .which = { key, id }, .n_bytes = n_bytes };
	struct data_file *file = table_find(&folder->files, &wanted.which, sizeof(wanted.which));

	if (!file) {
		if (get_payer(folder, uid, &wanted.payer, error) < 0)
			return -1;
		file = malloc(sizeof(*file));
		if (!file)
			// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a table has the payer
			return error_no_memory(error);
		*file = wanted;
		if (table_add(&folder->files, &file->link, &file->which, sizeof(file->which),
		              error) < 0) {
			free(file);
			return -1;
		}
		folder->n_bytes += n_bytes;
		file->payer->n_bytes += n_bytes;
	}
	file->n_refs++;
	*filep = file;
	return 0;
}

int data_file_new(struct folder *folder, struct name_key key, uid_t uid, uint64_t n_bytes,
                  struct data_file **filep, struct error *error)
{
	bool is_users = folder_left_for_user(folder, uid) < folder_left(folder);
	uint64_t n_free = is_users ? folder_left_for_user(folder, uid) : folder_left(folder);

	if (n_bytes > n_free)
		return error_set(
			error, ERROR_OUT_OF_MEMORY,
			"needs %s on disk, but only %s of %s %s limit is free (--%s-limit disk=)",
			text_size(n_bytes).chars, text_size(n_free).chars,
			is_users ? "your" : "the",
			text_size(is_users ? folder->user_bytes_limit : folder->bytes_limit).chars,
			is_users ? "user" : "memory");
	return data_file_get(folder, key, hash_key_random().words[0], uid, n_bytes, filep, error);
}

static int remove_step(struct job *job, struct stream *stream UNUSED, struct error *error UNUSED)
{
	struct folder *folder = CONTAINER_OF(job, struct folder, removal);

	folder->n_steps++;
	return remove_first(folder, &folder->being_removed);
}

static void remove_doomed(struct job *job, struct error *failure UNUSED)
{
	struct folder *folder = CONTAINER_OF(job, struct folder, removal);

	folder->being_removed = folder->doomed;
	folder->doomed = NULL;
	job->step = folder->being_removed ? remove_step : NULL;
	job->finish = remove_doomed;
	if (job->step)
		worker_submit(folder->writer, job);
}

void data_file_unref(struct folder *folder, struct data_file *file)
{
	if (!file || --file->n_refs > 0)
		return;

	table_remove(&folder->files, &file->link);
	folder->n_bytes -= file->n_bytes;
	file->payer->n_bytes -= file->n_bytes;
	if (!folder->removes_unused || file->is_in_doubt) {
		free(file);
		return;
	}
	LL_PREPEND(folder->doomed, file);
	if (folder->writer && !folder->removal.step)
		remove_doomed(&folder->removal, NULL);
}

int data_file_open(const struct folder *folder, const struct data_file *data, struct file *file,
                   struct error *error)
{
	uint64_t n_bytes;
	size_t n_body_bytes;
	uint8_t *body;

	if (file_open(file, folder->directory, file_name_of_data(data->which.key, data->which.id),
	              O_RDONLY, error) < 0)
		return error->code == ERROR_NOT_FOUND
		               ? file_refuse_as_damaged(file, "it is missing", error)
		               : -1;
	if (file_read_body(file, MAGIC_DATA, &body, &n_body_bytes, error) < 0)
		return -1;

	free(body);
	if (file_size(file, &n_bytes, error) < 0)
		return -1;
	return n_bytes < data->n_bytes ? file_refuse_as_damaged(file, "it is cut short", error) : 0;
}
