#include "src/base/log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/text.h"

static const char *const level_names[] = { "error", "warning", "info", "debug" };
static enum log_level threshold = LOG_LEVEL_INFO;

/*
 * With its heading and a count of dropped lines it is under PIPE_BUF, so a pipe takes all or none.
 */
#define MESSAGE_BYTES 2048

static enum {
	SINK_FILE,
	SINK_SOCKET,
	SINK_REOPENED,
	SINK_POLLED
} sink;
static int reopened_fd;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the rest */
static uint64_t n_dropped, n_reported;
static bool is_mid_line;

/*
 * O_NONBLOCK on standard error itself would reach every process that shares it. A pipe or a
 * terminal that is opened again has flags of its own.
 */
void log_init(void)
{
	struct stat status;

	if (fstat(STDERR_FILENO, &status) < 0)
		return;

	if (S_ISSOCK(status.st_mode)) {
		sink = SINK_SOCKET;
	} else if (S_ISFIFO(status.st_mode) || isatty(STDERR_FILENO)) {
		reopened_fd = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		sink = reopened_fd >= 0 ? SINK_REOPENED : SINK_POLLED;
	}
}

void log_deinit(void)
{
	if (sink == SINK_REOPENED) {
		close(reopened_fd);
		sink = SINK_POLLED;
	}
}

uint64_t log_count_dropped(void)
{
	uint64_t count;

	pthread_mutex_lock(&lock);
	count = n_dropped;
	pthread_mutex_unlock(&lock);
	return count;
}

static ssize_t write_at_once(const char *bytes, size_t n_bytes)
{
	struct pollfd target = { STDERR_FILENO, POLLOUT, 0 };

	if (sink == SINK_SOCKET)
		return send(STDERR_FILENO, bytes, n_bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sink == SINK_REOPENED)
		return write(reopened_fd, bytes, n_bytes);
	/* Another user's pipe cannot be opened again. One with any room has room for a line. */
	if (sink == SINK_POLLED && poll(&target, 1, 0) <= 0)
		return -1;
	return write(STDERR_FILENO, bytes, n_bytes);
}

static void write_line(enum log_level level, const char *message)
{
	char lines[MESSAGE_BYTES + 256] = "";
	size_t length = 0;
	ssize_t n_written;

	if (n_dropped > n_reported)
		length = (size_t)snprintf(lines, sizeof(lines),
		                          "%stcopyd: warning: dropped %" PRIu64
		                          " line%s that standard error did not take\n",
		                          is_mid_line ? "\n" : "", n_dropped - n_reported,
		                          n_dropped - n_reported == 1 ? "" : "s");
	length += (size_t)snprintf(lines + length, sizeof(lines) - length, "tcopyd: %s: %s\n",
	                           level_names[level], message);

	n_written = write_at_once(lines, length);
	if (n_written > 0)
		is_mid_line = lines[n_written - 1] != '\n';
	if (n_written == (ssize_t)length)
		n_reported = n_dropped;
	else
		n_dropped++;
}

int log_set_level(const char *name, struct error *error)
{
	for (size_t level = 0; level < ARRAY_SIZE(level_names); level++) {
		if (strcasecmp(text_trim(name).chars, level_names[level]) == 0) {
			threshold = (enum log_level)level;
			return 0;
		}
	}
	return error_set(error, ERROR_INVALID_ARGUMENT,
	                 "unknown log level %s: use error, warning, info or debug",
	                 text_quote(name).chars);
}

void log_write(enum log_level level, const char *format, ...)
{
	char line[MESSAGE_BYTES], escaped[MESSAGE_BYTES];
	va_list arguments;

	if (level > threshold)
		return;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	text_escape(escaped, sizeof(escaped), line);

	pthread_mutex_lock(&lock);
	write_line(level, escaped);
	pthread_mutex_unlock(&lock);
}
