#include "daemon/disk/ceiling.h"

#include <fcntl.h>
#include <stdlib.h>

#include "src/base/log.h"

#define LEAD 1000000
#define MAX_VERSION (INT64_MAX / 2)

static int read_number(const struct file *file, uint64_t *number, struct error *error)
{
	uint64_t n_file_bytes;
	size_t n_bytes;
	uint8_t *body;

	*number = 0;
	if (file_size(file, &n_file_bytes, error) < 0)
		return -1;
	if (n_file_bytes == 0)
		return 0;
	if (file_read_body(file, MAGIC_VERSIONS, &body, &n_bytes, error) < 0)
		return -1;

	memcpy(number, body, MIN(n_bytes, sizeof(*number)));
	free(body);
	return n_bytes != sizeof(*number) || *number > MAX_VERSION
	               ? file_refuse_as_damaged(file, "its number is wrong", error)
	               : 0;
}

uint64_t ceiling_init(struct ceiling *ceiling, struct folder *folder)
{
	struct error error;

	*ceiling = (struct ceiling){ .folder = folder };
	if (file_open(&ceiling->file, folder->directory, (struct file_name){ "versions" },
	              O_RDWR | O_CREAT, &error) == 0 &&
	    read_number(&ceiling->file, &ceiling->number, &error) == 0)
		return ceiling->number;

	log_warning("%s; new names' versions go on from the time in microseconds", error.message);
	ceiling->number = 0;
	if (error.code != ERROR_INVALID_ARGUMENT) {
		file_close(&ceiling->file);
		ceiling->folder = NULL;
	}
	return UINT64_MAX;
}

static int write_number(struct job *job, struct stream *stream UNUSED, struct error *error)
{
	const struct ceiling *ceiling = CONTAINER_OF(job, struct ceiling, job);

	if (file_write_body(&ceiling->file, MAGIC_VERSIONS, &ceiling->number,
	                    sizeof(ceiling->number), error) < 0 ||
	    file_sync(&ceiling->file, error) < 0)
		log_warning("%s; after a reboot, versions may repeat", error->message);
	return 0;
}

static void on_written(struct job *job, struct error *failure UNUSED)
{
	CONTAINER_OF(job, struct ceiling, job)->is_busy = false;
}

void ceiling_start(struct ceiling *ceiling, uint64_t highest)
{
	if (!ceiling->folder)
		return;

	ceiling->job = (struct job){ .step = write_number, .finish = on_written };
	if (highest + LEAD / 2 < ceiling->number)
		return;
	ceiling->number = highest + LEAD;
	write_number(&ceiling->job, NULL, &ceiling->job.error);
}

void ceiling_follow(struct ceiling *ceiling, uint64_t highest)
{
	if (!ceiling->job.step || ceiling->is_busy || highest + LEAD / 2 < ceiling->number)
		return;

	ceiling->number = highest + LEAD;
	ceiling->is_busy = true;
	worker_submit(ceiling->folder->writer, &ceiling->job);
}

void ceiling_deinit(struct ceiling *ceiling, uint64_t highest)
{
	if (!ceiling->folder)
		return;

	ceiling->number = highest;
	if (ceiling->job.step)
		write_number(&ceiling->job, NULL, &ceiling->job.error);
	file_close(&ceiling->file);
}
