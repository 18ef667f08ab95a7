/* The file is one line of 20 digits, overwritten in place: a kill leaves the old or the new. */
#include "daemon/persist/version_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/log.h"
#include "src/base/text.h"

#define N_DIGITS 20
#define LINE_BYTES (N_DIGITS + 1)
#define MAX_VERSION (INT64_MAX / 2)

uint64_t version_from_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static int write_line(const struct version_file *file, uint64_t version, struct error *error)
{
	char line[LINE_BYTES + 1];
	ssize_t n_written;

	snprintf(line, sizeof(line), "%0*" PRIu64 "\n", N_DIGITS, version);
	n_written = pwrite(file->fd, line, LINE_BYTES, 0);
	if (n_written != LINE_BYTES)
		return error_errno(error, n_written < 0 ? errno : ENOSPC,
		                   "the daemon cannot record a version in %s",
		                   text_quote(file->path).chars);
	return 0;
}

static bool read_line(struct version_file *file)
{
	char line[LINE_BYTES + 2] = "";

	if (pread(file->fd, line, sizeof(line) - 1, 0) != LINE_BYTES ||
	    strspn(line, "0123456789") != N_DIGITS || line[N_DIGITS] != '\n')
		return false;
	file->highest = strtoull(line, NULL, 10);
	return file->highest <= MAX_VERSION;
}

/* In a shared folder, another user may have put a link or a file of their own in its place. */
static int open_existing(struct version_file *file, struct error *error)
{
	struct text path = text_quote(file->path);
	struct stat status;

	file->fd = open(file->path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		return error_errno(error, errno, "cannot open %s", path.chars);
	if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink > 1)
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "%s is not a plain file of the daemon's user", path.chars);
	if (read_line(file))
		return 0;

	log_warning("%s is damaged, so versions go on from the time in microseconds", path.chars);
	file->highest = version_from_clock();
	if (ftruncate(file->fd, 0) < 0)
		return error_errno(error, errno, "cannot replace %s", path.chars);
	return write_line(file, file->highest, error);
}

static int open_or_create(struct version_file *file, struct error *error)
{
	file->fd = open(file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file->fd >= 0)
		return write_line(file, 0, error);
	if (errno == EEXIST)
		return open_existing(file, error);
	return error_errno(error, errno, "cannot make %s", text_quote(file->path).chars);
}

void version_file_init(struct version_file *file, const struct address *address)
{
	struct error error = { ERROR_UNSUPPORTED, "the socket is in no folder" };

	*file = (struct version_file){ .fd = -1 };
	snprintf(file->path, sizeof(file->path), "%s.version", address->socket.sun_path);
	if (address->socket.sun_path[0] && open_or_create(file, &error) == 0)
		return;

	log_warning("%s; a new daemon's versions go on from the time in microseconds",
	            error.message);
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
	file->highest = version_from_clock();
}

int version_file_raise(struct version_file *file, uint64_t version, struct error *error)
{
	if (version <= file->highest)
		return 0;
	if (file->fd >= 0 && write_line(file, version, error) < 0)
		return -1;

	file->highest = version;
	return 0;
}

void version_file_deinit(struct version_file *file)
{
	if (file->fd < 0)
		return;

	if (file->highest == 0)
		unlink(file->path);
	close(file->fd);
	file->fd = -1;
}
