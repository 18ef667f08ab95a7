#include "client/files/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/files/descriptor.h"
#include "src/base/text.h"

/* Of a pipe that goes on past its claim, and need never end. */
#define MORE_BYTES INT64_MAX

static int refuse_empty(struct error *error)
{
	return error_set(error, ERROR_INVALID_ARGUMENT, "the file is empty");
}

/* Always fails. */
static int refuse_size(enum input_claim claim, int64_t n_claimed, int64_t n_found,
                       struct error *error)
{
	struct text found = { "" };

	if (claim == INPUT_HEADER_NEEDS)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the file is cut short: its header alone needs %" PRId64
		                 " bytes, but it has %" PRId64,
		                 n_claimed, n_found);

	text_append(&found, "%" PRId64, n_found);
	return error_set(error, ERROR_INVALID_ARGUMENT,
	                 "the file %s: it should have %" PRId64 " bytes, but has %s",
	                 n_claimed > n_found ? "is cut short" : "has trailing bytes", n_claimed,
	                 n_found == MORE_BYTES ? "more" : found.chars);
}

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
		return refuse_empty(error);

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

/* Takes @fd, whatever the result. */
static int take_file(struct input *input, int fd, struct error *error)
{
	*input = (struct input){ .fd = fd };
	if (measure(fd, input, error) == 0)
		return 0;
	input_close(input);
	return -1;
}

static int take_pipe(struct input *input, int fd, struct error *error)
{
	*input = (struct input){ .fd = fd };
	clock_gettime(CLOCK_REALTIME, &input->modified);
	if (pipe_reader_new(fd, &input->pipe, error) == 0)
		return 0;
	input_close(input);
	return -1;
}

static int open_path(const char *path, struct error *error)
{
	/* Without O_NONBLOCK, opening a pipe would wait for a writer. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	return fd < 0 ? explain_open(path, errno, error) : fd;
}

int input_open(struct input *input, const char *path, struct error *error)
{
	int fd = open_path(path, error);

	return fd < 0 ? -1 : take_file(input, fd, error);
}

int input_open_pipe(struct input *input, const char *path, struct error *error)
{
	int fd = open_path(path, error);

	return fd < 0 ? -1 : take_pipe(input, fd, error);
}

int input_open_fd(struct input *input, int fd, struct error *error)
{
	struct stat status;
	int copy;

	if (descriptor_check(fd, O_RDONLY, error) < 0)
		return -1;
	copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		return error_errno(error, errno, "duplicating it failed");

	if (fstat(copy, &status) == 0 && S_ISREG(status.st_mode) && lseek(copy, 0, SEEK_CUR) == 0)
		return take_file(input, copy, error);
	return take_pipe(input, copy, error);
}

void input_close(struct input *input)
{
	if (input->fd >= 0)
		close(input->fd);
	input->fd = -1;
	pipe_reader_free(input->pipe);
	input->pipe = NULL;
}

static int read_pipe(const struct input *input, int64_t position, void *buffer, int64_t n_bytes,
                     struct error *error)
{
	int64_t n_read = pipe_reader_read(input->pipe, position, buffer, n_bytes, error);

	if (n_read < 0)
		return -1;
	return n_read < n_bytes
	               ? refuse_size(input->claim, input->n_bytes, position + n_read, error)
	               : 0;
}

static int read_file(const struct input *input, int64_t position, void *buffer, int64_t n_bytes,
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

int input_read(const struct input *input, int64_t position, void *buffer, int64_t n_bytes,
               struct error *error)
{
	return (input->pipe ? read_pipe : read_file)(input, position, buffer, n_bytes, error);
}

int input_read_start(const struct input *input, struct input_start *start, struct error *error)
{
	int64_t n_wanted = sizeof(start->bytes) - 1;

	*start = (struct input_start){ .n_bytes = MIN(input->n_bytes, n_wanted) };
	if (!input->pipe)
		return read_file(input, 0, start->bytes, start->n_bytes, error);

	start->n_bytes = pipe_reader_read(input->pipe, 0, start->bytes, n_wanted, error);
	if (start->n_bytes < 0)
		return -1;
	return start->n_bytes == 0 ? refuse_empty(error) : 0;
}

int input_expect(struct input *input, enum input_claim claim, int64_t n_bytes, struct error *error)
{
	int64_t n_found = input->pipe ? pipe_reader_size(input->pipe) : input->n_bytes;

	if (n_found >= 0 &&
	    (n_bytes > n_found || (claim == INPUT_HAS_EXACTLY && n_bytes < n_found)))
		return refuse_size(claim, n_bytes, n_found, error);
	if (!input->pipe)
		return 0;

	input->claim = claim;
	input->n_bytes = n_bytes;
	if (claim != INPUT_HEADER_NEEDS)
		pipe_reader_end_header(input->pipe);
	return 0;
}

static int check_ended(const struct input *input, struct error *error)
{
	int64_t n_read;
	char byte;

	if (input->claim != INPUT_HAS_EXACTLY)
		return 0;
	n_read = pipe_reader_read(input->pipe, input->n_bytes, &byte, 1, error);
	return n_read > 0 ? refuse_size(input->claim, input->n_bytes, MORE_BYTES, error)
	                  : (int)n_read;
}

static int check_unchanged(const struct input *input, struct error *error)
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

int input_finish(const struct input *input, struct error *error)
{
	return input->pipe ? check_ended(input, error) : check_unchanged(input, error);
}
