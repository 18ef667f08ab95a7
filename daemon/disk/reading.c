#include "daemon/disk/reading.h"

#include <stdlib.h>

#include "src/manifest/check.h"

/* One thread reads so many in a row, which is what the kernel reads ahead for. */
#define CHUNKS_PER_TASK 8
#define TASKS_PER_STEP 32

struct step {
	struct reading *reading;
	struct chunk chunks[CHUNKS_PER_TASK * TASKS_PER_STEP];
	size_t count;
	atomic_bool has_failed;
	struct error *error; /* for the first task that fails */
};

static void finish(struct job *job, struct error *failure)
{
	struct waiter *waiter = CONTAINER_OF(job, struct reading, job)->waiter;

	waiter->done(waiter, failure);
}

static void submit(struct reading *reading, __typeof__(reading->job.step) step)
{
	reading->job.step = step;
	reading->job.finish = finish;
	worker_submit(reading->stored->folder->reader, &reading->job);
}

static int read_index(struct job *job, struct stream *stream UNUSED, struct error *error)
{
	struct reading *reading = CONTAINER_OF(job, struct reading, job);
	struct open_files *files = &reading->files;
	struct error how;
	int r = open_files_init(files, reading->stored, error);

	if (r == 0)
		r = index_read(&reading->index, reading->stored, files, error);
	if (r == 0 && manifest_check(&reading->index.manifest, reading->stored->folder->pool,
	                             &reading->first_read_only, &how) < 0)
		r = file_refuse_as_damaged(&files->list[files->count - 1], how.message, error);
	open_files_deinit(files);
	return r;
}

void reading_start_index(struct reading *reading)
{
	submit(reading, read_index);
}

static int read_chunk(const struct reading *reading, const struct chunk *chunk, char **buffer,
                      struct error *error)
{
	struct folder *folder = reading->stored->folder;
	char *bytes = chunk_on_host(chunk);

	if (!bytes && !*buffer && !(*buffer = malloc(CHUNK_BYTES)))
		return error_no_memory(error);
	bytes = bytes ? bytes : *buffer;
	if (file_read(&reading->files.list[chunk->first->row.file], bytes, chunk->n_bytes,
	              chunk_file_offset(chunk), error) < 0)
		return -1;

	chunk_sum(chunk, bytes);
	folder->n_read_bytes += chunk->n_bytes;
	reading->progress->n_bytes += chunk->n_bytes;
	return bytes == *buffer ? chunk_copy_in(chunk, folder->host, bytes, error) : 0;
}

static void read_task(void *context, int64_t task)
{
	struct step *step = context;
	size_t first = (size_t)task * CHUNKS_PER_TASK;
	char *buffer = NULL;
	struct error error;

	for (size_t i = first; i < MIN(first + CHUNKS_PER_TASK, step->count) && !step->has_failed;
	     i++)
		if (read_chunk(step->reading, &step->chunks[i], &buffer, &error) < 0 &&
		    !atomic_exchange(&step->has_failed, true))
			*step->error = error;
	free(buffer);
}

static int begin(struct reading *reading, struct error *error)
{
	const struct index *index = &reading->index;
	uint32_t count = index->manifest.header.n_storages;

	reading->pieces = calloc(count + 1, sizeof(struct piece));
	if (!reading->pieces)
		return error_no_memory(error);

	for (uint32_t i = 0; i < count; i++) {
		struct piece *piece = &reading->pieces[i];

		piece->range = reading->locate(reading, i);
		piece->n_bytes = manifest_storage_bytes(&index->manifest)[i];
		piece->row = index->rows[i];
		piece->state = piece->n_bytes > 0 ? PIECE_DUE : PIECE_DONE;
	}
	reading->cursor = (struct chunk_cursor){ reading->pieces, reading->pieces + count,
		                                 PIECE_DUE, 0 };
	return open_files_init(&reading->files, reading->stored, error);
}

static int check_sums(const struct reading *reading, struct error *error)
{
	const struct manifest *manifest = &reading->index.manifest;

	for (uint32_t i = 0; i < manifest->header.n_entries; i++) {
		const struct piece *piece = &reading->pieces[manifest_rows(manifest)[i].storage];

		if (piece->checksum == piece->row.checksum)
			continue;
		file_refuse_as_damaged(&reading->files.list[piece->row.file],
		                       "the checksum is wrong", error);
		error_append(error, " for %s", text_quote(manifest_key(manifest, i)).chars);
		return -1;
	}
	return 0;
}

static int read_some(struct reading *reading, struct error *error)
{
	struct step step = { .reading = reading, .error = error };

	if (progress_check(reading->progress, error) < 0 ||
	    (!reading->pieces && begin(reading, error) < 0))
		return -1;
	while (step.count < ARRAY_SIZE(step.chunks) &&
	       chunk_next(&reading->cursor, &step.chunks[step.count]))
		step.count++;
	if (step.count == 0)
		return check_sums(reading, error);

	thread_pool_run(reading->stored->folder->pool,
	                divide_up((int64_t)step.count, CHUNKS_PER_TASK), read_task, &step);
	return step.has_failed ? -1 : 1;
}

static int read_storages(struct job *job, struct stream *stream UNUSED, struct error *error)
{
	struct reading *reading = CONTAINER_OF(job, struct reading, job);
	int r = read_some(reading, error);

	/* Unmapping a large index would hold up the event thread. */
	if (r <= 0)
		reading_deinit(reading);
	return r;
}

void reading_start_storages(struct reading *reading)
{
	submit(reading, read_storages);
}

void reading_deinit(struct reading *reading)
{
	open_files_deinit(&reading->files);
	index_deinit(&reading->index);
	free(reading->pieces);
	reading->pieces = NULL;
}
