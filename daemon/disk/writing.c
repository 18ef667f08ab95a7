#include "daemon/disk/writing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "src/base/log.h"

#define STEP_BYTES (8 * MIB)
#define STEP_CHUNKS 4096
#define PAGE_BYTES (4 * KIB)
/* Dirty pages count against the daemon's memory, and make the last sync long. */
#define FLUSH_BYTES (16 * MIB)

static size_t count_pieces(const struct writing *writing)
{
	return writing->manifest->header.n_storages;
}

static void rewind_to(struct writing *writing, enum piece_state state)
{
	writing->cursor = (struct chunk_cursor){ writing->pieces,
		                                 writing->pieces + count_pieces(writing), state,
		                                 0 };
}

static void finish(struct job *job, struct error *failure)
{
	struct waiter *waiter = CONTAINER_OF(job, struct writing, job)->waiter;

	waiter->done(waiter, failure);
}

static void submit(struct writing *writing, __typeof__(writing->job.step) step)
{
	writing->job.step = step;
	writing->job.finish = finish;
	worker_submit(writing->folder->writer, &writing->job);
}

/*
 * Sums the next chunks, and writes them if there is a file. Both take the same copy, as a client
 * may be changing the memory. Returns 1 if there may be more.
 */
static int take_step(struct writing *writing, const struct file *file, struct error *error)
{
	struct folder *folder = writing->folder;
	uint64_t n_bytes = 0;
	struct chunk chunk;

	folder->n_steps++;
	if (progress_check(writing->progress, error) < 0)
		return -1;
	for (int i = 0; i < STEP_CHUNKS && n_bytes < STEP_BYTES; i++) {
		if (!chunk_next(&writing->cursor, &chunk))
			return 0;
		if (chunk_copy_out(&chunk, folder->host, writing->buffer, error) < 0)
			return -1;
		chunk_sum(&chunk, writing->buffer);
		n_bytes += chunk.n_bytes;
		if (!file)
			continue;
		if (file_write(file, writing->buffer, chunk.n_bytes, chunk_file_offset(&chunk),
		               error) < 0)
			return -1;
		folder->n_written_bytes += chunk.n_bytes;
		writing->progress->n_bytes += chunk.n_bytes;
	}
	return 1;
}

static int list_pieces(struct writing *writing, struct error *error)
{
	struct open_files files = { 0 };
	struct index base = { 0 };
	int r;

	writing->pieces = calloc(count_pieces(writing) + 1, sizeof(struct piece));
	writing->buffer = malloc(CHUNK_BYTES);
	if (!writing->pieces || !writing->buffer)
		return error_no_memory(error);

	if (writing->base && (open_files_init(&files, writing->base, error) < 0 ||
	                      index_read(&base, writing->base, &files, error) < 0)) {
		log_warning("%s; writing its tensors again", error->message);
		writing->base = NULL;
	}
	for (size_t i = 0; i < count_pieces(writing); i++) {
		writing->pieces[i].n_bytes = manifest_storage_bytes(writing->manifest)[i];
		writing->pieces[i].state = PIECE_DUE;
	}
	r = writing->describe(writing, writing->base ? &base : NULL, writing->pieces, error);
	open_files_deinit(&files);
	index_deinit(&base);

	for (size_t i = 0; i < count_pieces(writing); i++)
		if (writing->pieces[i].n_bytes == 0)
			writing->pieces[i].state = PIECE_DONE;
	rewind_to(writing, PIECE_DOUBTED);
	return r;
}

/* Counts what stays in each of the base's files. Returns whether anything is to be written. */
static bool settle_doubts(struct writing *writing, uint64_t n_live_bytes[STORED_MAX_FILES])
{
	bool has_changed = false;

	for (struct piece *piece = writing->pieces; piece < writing->cursor.end; piece++) {
		if (piece->state == PIECE_DOUBTED)
			piece->state = piece->checksum == piece->row.checksum ? PIECE_DONE
			                                                      : PIECE_DUE;
		if (piece->state == PIECE_DONE)
			n_live_bytes[piece->row.file] += piece->n_bytes;
		has_changed |= piece->state == PIECE_DUE;
	}
	return has_changed;
}

/*
 * A file that is under half in use is not kept, so a name takes at most about twice its size. With
 * too many files, the smaller ones are merged.
 */
static uint64_t choose_kept(const struct stored *base, const uint64_t *n_live_bytes)
{
	uint64_t n_least_bytes = base->n_files < STORED_MAX_FILES
	                                 ? 0
	                                 : stored_count_file_bytes(base) / STORED_MAX_FILES;
	uint64_t kept = 0;

	for (size_t i = 0; i < base->n_files; i++)
		if (2 * n_live_bytes[i] >= base->files[i]->n_bytes &&
		    base->files[i]->n_bytes > n_least_bytes)
			kept |= UINT64_C(1) << i;
	return kept;
}

static void lay_out(struct writing *writing)
{
	uint64_t n_live_bytes[STORED_MAX_FILES] = { 0 };
	uint64_t end = sizeof(struct file_header);
	uint64_t kept;

	if (!settle_doubts(writing, n_live_bytes) && writing->base && writing->is_same_bundle)
		return;

	kept = writing->kept_files = writing->base ? choose_kept(writing->base, n_live_bytes) : 0;
	for (struct piece *piece = writing->pieces; piece < writing->cursor.end; piece++) {
		uint64_t bit = UINT64_C(1) << piece->row.file;

		if (piece->n_bytes == 0) {
			piece->row = (struct index_row){ 0 };
		} else if (piece->state == PIECE_DONE && kept & bit) {
			piece->row.file = (uint64_t)__builtin_popcountll(kept & (bit - 1));
		} else {
			end = align_up(end,
			               piece->n_bytes < CHUNK_BYTES ? RANGE_ALIGNMENT : PAGE_BYTES);
			piece->row = (struct index_row){ end, 0,
				                         (uint64_t)__builtin_popcountll(kept) };
			piece->checksum = 0;
			piece->state = PIECE_DUE;
			end += piece->n_bytes;
		}
	}
	writing->n_file_bytes = end + index_count_bytes(writing->manifest);
}

static int plan_step(struct job *job, struct stream *stream UNUSED, struct error *error)
{
	struct writing *writing = CONTAINER_OF(job, struct writing, job);
	int r = writing->pieces ? 0 : list_pieces(writing, error);

	if (r == 0)
		r = take_step(writing, NULL, error);
	if (r == 0)
		lay_out(writing);
	if (r < 0 || (r == 0 && writing->n_file_bytes == 0))
		writing_deinit(writing);
	return r;
}

void writing_start_plan(struct writing *writing)
{
	submit(writing, plan_step);
}

/* With its room taken at once, a disk that is too full says so before it is filled. */
static int create_file(struct writing *writing, struct error *error)
{
	const struct data_file *data = writing->stored->files[writing->stored->n_files - 1];
	struct file *file = &writing->file;

	rewind_to(writing, PIECE_DUE);
	if (file_open(file, writing->folder->directory,
	              file_name_of_data(data->which.key, data->which.id),
	              O_WRONLY | O_CREAT | O_EXCL, error) < 0)
		return -1;
	if (fallocate(file->fd, 0, 0, (off_t)data->n_bytes) < 0 && errno != EOPNOTSUPP)
		return file_refuse(file, "write", errno, error);
	return file_write_body(file, MAGIC_DATA, "", 0, error);
}

/* Sends what is new on its way, and waits for what was sent before. A failure is told only once. */
static int flush(struct writing *writing, struct error *error)
{
	const struct chunk_cursor *cursor = &writing->cursor;
	uint64_t flushed = writing->n_flushed_bytes, flushing = writing->n_flushing_bytes;
	const struct piece *last = cursor->start > 0 ? cursor->next : cursor->next - 1;
	uint64_t end = (last->row.offset + cursor->start) & ~(uint64_t)(FLUSH_BYTES - 1);
	int fd = writing->file.fd;

	if (end <= flushing)
		return 0;
	if ((sync_file_range(fd, (off_t)flushing, (off_t)(end - flushing), SYNC_FILE_RANGE_WRITE) <
	             0 ||
	     (flushing > flushed && sync_file_range(fd, (off_t)flushed, (off_t)(flushing - flushed),
	                                            SYNC_FILE_RANGE_WAIT_BEFORE) < 0)) &&
	    errno != ENOSYS)
		return file_refuse(&writing->file, "write", errno, error);

	writing->n_flushed_bytes = flushing;
	writing->n_flushing_bytes = end;
	return 0;
}

static int write_index(struct writing *writing, struct error *error)
{
	uint64_t n_bytes = index_count_bytes(writing->manifest);
	struct stored *stored = writing->stored;
	struct index_row *rows;
	char *bytes = index_begin(writing->manifest, writing->home_numbers, &rows);
	int r;

	if (!bytes)
		return error_no_memory(error);

	for (size_t i = 0; i < count_pieces(writing); i++) {
		const struct piece *piece = &writing->pieces[i];

		rows[i] = piece->row;
		if (piece->state == PIECE_DUE)
			rows[i].checksum = piece->checksum;
		stored->n_bytes += piece->n_bytes;
	}
	stored->n_entries = writing->manifest->header.n_entries;
	stored->manifest_bytes = writing->manifest->n_bytes;
	stored->index_offset = writing->n_file_bytes - n_bytes;
	stored->index_checksum = checksum(bytes, n_bytes, 0);
	r = file_write(&writing->file, bytes, n_bytes, stored->index_offset, error);
	writing->folder->n_written_bytes += n_bytes;
	free(bytes);
	return r < 0 ? -1 : file_sync(&writing->file, error);
}

static int write_step(struct job *job, struct stream *stream UNUSED, struct error *error)
{
	struct writing *writing = CONTAINER_OF(job, struct writing, job);
	int r = writing->file.directory ? 0 : create_file(writing, error);

	if (r == 0)
		r = take_step(writing, &writing->file, error);
	if (r > 0 && flush(writing, error) < 0)
		r = -1;
	if (r == 0)
		r = write_index(writing, error);
	if (r <= 0)
		writing_deinit(writing);
	return r;
}

void writing_start(struct writing *writing, struct stored *stored)
{
	writing->stored = stored;
	submit(writing, write_step);
}

void writing_deinit(struct writing *writing)
{
	if (writing->file.directory)
		file_close(&writing->file);
	free(writing->pieces);
	free(writing->buffer);
	writing->pieces = NULL;
	writing->buffer = NULL;
}
