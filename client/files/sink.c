#include "client/files/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "client/files/descriptor.h"
#include "src/base/patience.h"

#define READER_PAUSE_US 10000

/* An open that blocked for the reader could not be cancelled. */
static int open_pipe(struct sink *sink, const char *path, struct error *error)
{
	struct waiting waiting = waiting_begin(0);

	while ((sink->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)) < 0) {
		if (errno != ENXIO)
			return error_errno(error, errno, "it does not open");
		if (waiting_pause(&waiting, READER_PAUSE_US, error) < 0)
			return -1;
	}
	sink->owns_fd = true;
	descriptor_enlarge(sink->fd);
	return 0;
}

int sink_open(struct sink *sink, const char *path, int64_t n_bytes, struct error *error)
{
	return descriptor_path_is_pipe(path) ? open_pipe(sink, path, error)
	                                     : replacement_new(path, n_bytes, &sink->file, error);
}

int sink_borrow(struct sink *sink, int fd, struct error *error)
{
	if (descriptor_check(fd, O_WRONLY, error) < 0)
		return -1;

	sink->fd = fd;
	descriptor_enlarge(fd);
	return 0;
}

void sink_deinit(struct sink *sink)
{
	replacement_free(sink->file);
	if (sink->owns_fd)
		close(sink->fd);
}

int sink_append(struct sink *sink, const void *bytes, size_t n_bytes, struct error *error)
{
	return sink->file ? replacement_append(sink->file, bytes, n_bytes, error)
	                  : descriptor_write(sink->fd, bytes, n_bytes, error);
}

int sink_flush(struct sink *sink, struct error *error)
{
	return sink->file ? replacement_flush(sink->file, error) : 0;
}

int sink_commit(struct sink *sink, struct error *error)
{
	return sink->file ? replacement_commit(sink->file, error) : 0;
}
