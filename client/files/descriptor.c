#include "client/files/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "src/base/patience.h"

/* The most that Linux gives any user by default. */
#define PIPE_BYTES ((int)MIB)

bool descriptor_path_is_pipe(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

struct text descriptor_name(int fd)
{
	struct text name = { "" };

	if (fd == STDIN_FILENO || fd == STDOUT_FILENO)
		text_append(&name, "standard %s", fd == STDIN_FILENO ? "input" : "output");
	else
		text_append(&name, "descriptor %d", fd);
	return name;
}

int descriptor_check(int fd, int access, struct error *error)
{
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0 || ((flags & O_ACCMODE) != access && (flags & O_ACCMODE) != O_RDWR))
		return error_set(error, ERROR_INVALID_ARGUMENT, "it is not open for %s",
		                 access == O_RDONLY ? "reading" : "writing");
	return 0;
}

void descriptor_enlarge(int fd)
{
	int n_bytes = fcntl(fd, F_GETPIPE_SZ);

	if (n_bytes > 0 && n_bytes < PIPE_BYTES)
		fcntl(fd, F_SETPIPE_SZ, PIPE_BYTES);
}

/* Asks the patience even if @fd is ready, or a steady trickle could never be cancelled. */
static int await_ready(int fd, short events, struct waiting *waiting, struct error *error)
{
	struct pollfd entry = { .fd = fd, .events = events };
	int n_ready = 0;

	while (n_ready <= 0) {
		if (waiting_go_on(waiting, error) < 0)
			return -1;
		n_ready = poll(&entry, 1, (int)MIN(MAX(waiting->wake_ms - now_ms(), 0), INT_MAX));
		if (n_ready < 0 && errno != EINTR)
			return error_errno(error, errno, "poll failed");
	}
	return 0;
}

/* It polls first: a read would also take a named pipe that has had no writer yet for ended. */
int64_t descriptor_read(int fd, void *buffer, int64_t n_bytes, struct error *error)
{
	struct waiting waiting = waiting_begin(0);
	int64_t done = 0;

	while (done < n_bytes) {
		ssize_t n;

		if (await_ready(fd, POLLIN, &waiting, error) < 0)
			return -1;
		n = read(fd, (char *)buffer + done, n_bytes - done);
		if (n == 0)
			break;
		if (n < 0 && errno != EAGAIN && errno != EINTR)
			return error_errno(error, errno, "reading failed");
		done += MAX(n, 0);
	}
	return done;
}

/* Whether a write() to @fd sleeps until another process has taken all of it. */
static bool waits_for_reader(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) &&
	       !(fcntl(fd, F_GETFL) & O_NONBLOCK);
}

/* Named pipes and older kernels lack RWF_NOWAIT, but a pipe that is ready has room for PIPE_BUF. */
static ssize_t write_what_fits(int fd, const void *bytes, size_t n_bytes)
{
	ssize_t n = pwritev2(fd, &(struct iovec){ (void *)bytes, n_bytes }, 1, -1, RWF_NOWAIT);

	return n < 0 && errno == EOPNOTSUPP ? write(fd, bytes, MIN(n_bytes, PIPE_BUF)) : n;
}

static int write_all(int fd, const char *bytes, size_t n_bytes, struct error *error)
{
	ssize_t (*write_some)(int, const void *, size_t) = waits_for_reader(fd) ? write_what_fits
	                                                                        : write;
	struct waiting waiting = waiting_begin(0);

	for (size_t done = 0; done < n_bytes;) {
		ssize_t n;

		if (await_ready(fd, POLLOUT, &waiting, error) < 0)
			return -1;
		n = write_some(fd, bytes + done, n_bytes - done);
		if (n < 0 && errno == EPIPE)
			return error_set(error, ERROR_SYSTEM,
			                 "the reader closed the pipe before the end");
		if (n < 0 && errno != EAGAIN && errno != EINTR)
			return error_errno(error, errno, "writing failed");
		done += MAX(n, 0);
	}
	return 0;
}

/* SIGPIPE goes to the thread that wrote, which holds it back here and then takes it. */
int descriptor_write(int fd, const void *bytes, size_t n_bytes, struct error *error)
{
	sigset_t sigpipe, saved, pending;
	int r;

	sigemptyset(&sigpipe);
	sigaddset(&sigpipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &sigpipe, &saved);
	sigpending(&pending);

	r = write_all(fd, bytes, n_bytes, error);
	if (r < 0 && !sigismember(&pending, SIGPIPE))
		TEMP_FAILURE_RETRY(sigtimedwait(&sigpipe, NULL, &(struct timespec){ 0 }));
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return r;
}
