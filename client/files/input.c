#include "client/files/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/text.h"

static int measure(int fd, struct input *input, struct error *error)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return error_errno(error, errno, "fstat failed");
	if (S_ISDIR(status.st_mode))
		return error_set(error, ERROR_INVALID_ARGUMENT, "it is a folder");
	if (!S_ISREG(status.st_mode))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "it is a pipe or a device, not a regular file");
	if (status.st_size == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT, "the file is empty");

	input->n_bytes = status.st_size;
	input->modified = status.st_mtim;
	return 0;
}

/* A folder's listing shows a link whose target is gone, so "no such file" would puzzle. */
static int explain_open(const char *path, int number, struct error *error)
{
	char target[PATH_MAX];
	ssize_t length = number == ENOENT ? readlink(path, target, sizeof(target)) : -1;

	if (length < 0)
		return error_errno(error, number, "it does not open");
	return error_set(error, ERROR_NOT_FOUND, "it is a symbolic link to %s, which leads nowhere",
	                 text_quote_bytes(target, length).chars);
}

int input_open(struct input *input, const char *path, struct error *error)
{
	/* Without O_NONBLOCK, opening a pipe would wait for a writer. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	if (fd < 0)
		return explain_open(path, errno, error);
	if (measure(fd, input, error) < 0) {
		close(fd);
		return -1;
	}

	input->fd = fd;
	return 0;
}

void input_close(struct input *input)
{
	if (input->fd >= 0)
		close(input->fd);
	input->fd = -1;
}

int input_read(const struct input *input, int64_t position, void *buffer, int64_t n_bytes,
               struct error *error)
{
	for (int64_t done = 0; done < n_bytes;) {
		ssize_t n = TEMP_FAILURE_RETRY(
			pread(input->fd, (char *)buffer + done, n_bytes - done, position + done));

		if (n < 0)
			return error_errno(error, errno, "reading byte %" PRId64 " failed",
			                   position + done);
		if (n == 0)
			return error_set(error, ERROR_INVALID_ARGUMENT,
			                 "the file was cut short while it was read: it had %" PRId64
			                 " bytes, and byte %" PRId64 " is gone",
			                 input->n_bytes, position + done);
		done += n;
	}
	return 0;
}

int input_read_start(const struct input *input, struct input_start *start, struct error *error)
{
	*start = (struct input_start){ .n_bytes = MIN(input->n_bytes,
		                                      (int64_t)sizeof(start->bytes) - 1) };
	return input_read(input, 0, start->bytes, start->n_bytes, error);
}

int input_check_unchanged(const struct input *input, struct error *error)
{
	struct stat status;

	if (fstat(input->fd, &status) < 0)
		return error_errno(error, errno, "fstat failed");
	if (status.st_size != input->n_bytes || status.st_mtim.tv_sec != input->modified.tv_sec ||
	    status.st_mtim.tv_nsec != input->modified.tv_nsec)
		return error_set(
			error, ERROR_INVALID_ARGUMENT,
			"the file was written to while it was read: wait for its writer to finish");
	return 0;
}
