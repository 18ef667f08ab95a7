/*
 * Each step follows a failure to connect, so a starter looks once more after it gets its turn, and
 * once more after its launcher has ended: another's daemon may have come in between.
 */
#include "client/link/start.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/link/launcher.h"
#include "src/base/text.h"

#define MAX_RELAUNCHES 8
#define ERROR_LABEL "tcopyd: error: "

static struct text log_path(const struct start *start)
{
	struct text path = { "" };

	text_append(&path, "%s.log", start->address.socket.sun_path);
	return path;
}

/* In a shared folder, another user may have put something in the log's place. */
static int open_log(const struct start *start, struct error *error)
{
	struct text path = log_path(start);
	int fd = open(path.chars, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC,
	              0600);
	struct stat status;

	if (fd < 0)
		return error_errno(error, errno, "cannot open its log %s",
		                   text_quote(path.chars).chars);
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
	    status.st_nlink > 1) {
		close(fd);
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "its log %s is not a plain file of this user's",
		                 text_quote(path.chars).chars);
	}
	return fd;
}

static int begin(struct start *start, struct error *error)
{
	address_make_absolute(&start->address);
	if (start->address.socket.sun_path[0] != '/')
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the socket's whole path is over the limit of %zu bytes",
		                 sizeof(start->address.socket.sun_path) - 1);
	if (start->address.origin == ADDRESS_SYSTEM && mkdir(ADDRESS_SYSTEM_FOLDER, 0755) < 0 &&
	    errno != EEXIST)
		return error_errno(error, errno,
		                   "cannot make its folder ($TCOPY_SOCKET chooses another)");

	start->log_fd = open_log(start, error);
	return start->log_fd < 0 ? -1 : 0;
}

/* The daemon gets the log opened anew, or it would hold the lock too. */
static int launch(struct start *start, const char *program, struct error *error)
{
	int fd = open_log(start, error);
	int r;

	if (fd < 0)
		return -1;

	start->log_offset = lseek(fd, 0, SEEK_END);
	r = launcher_spawn(program, start->address.socket.sun_path, fd, &start->launcher, error);
	close(fd);
	return r;
}

/* The first error that the daemon has logged, or else the first line. */
static int explain_failure(const struct start *start, struct error *error)
{
	char lines[4096] = "";
	const char *cause = lines;

	if (pread(start->log_fd, lines, sizeof(lines) - 1, start->log_offset) > 0 &&
	    strstr(lines, ERROR_LABEL))
		cause = strstr(lines, ERROR_LABEL) + strlen(ERROR_LABEL);

	if (*cause)
		error_set(error, ERROR_SYSTEM, "%.*s", (int)strcspn(cause, "\n"), cause);
	else if (WIFSIGNALED(start->wait_status))
		error_set(error, ERROR_SYSTEM, "tcopyd was ended by signal %d",
		          WTERMSIG(start->wait_status));
	else if (start->wait_status != 0)
		error_set(error, ERROR_SYSTEM, "tcopyd exited with status %d",
		          WEXITSTATUS(start->wait_status));
	else
		error_set(error, ERROR_SYSTEM, "tcopyd has exited, and nothing listens");
	error_append(error, "; its log is %s", text_quote(log_path(start).chars).chars);
	return -1;
}

/* A daemon holds this lock from before it listens until after it has stopped. */
static bool has_daemon(const struct start *start)
{
	struct text path = { "" };
	bool is_held;
	int fd;

	text_append(&path, "%s.lock", start->address.socket.sun_path);
	fd = open(path.chars, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return false;

	is_held = flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
	flock(fd, LOCK_UN);
	close(fd);
	return is_held;
}

/*
 * A daemon that was ready, and has gone again, was stopped by someone who was quicker to connect.
 */
static int launch_again(struct start *start, const char *program, struct error *error)
{
	if (start->wait_status != 0 || ++start->n_relaunches > MAX_RELAUNCHES)
		return explain_failure(start, error);

	start->has_ended = false;
	start->launcher = 0;
	return launch(start, program, error);
}

static int take_step(struct start *start, const char *program, struct error *error)
{
	if (start->log_fd < 0 && begin(start, error) < 0)
		return -1;

	/* Where files cannot be locked, the daemon says so itself. */
	if (!start->has_turn)
		start->has_turn = flock(start->log_fd, LOCK_EX | LOCK_NB) == 0 ||
		                  errno != EWOULDBLOCK;
	else if (start->has_ended)
		return has_daemon(start) ? 0 : launch_again(start, program, error);
	else if (start->launcher > 0)
		start->has_ended = waitpid(start->launcher, &start->wait_status, WNOHANG) != 0;
	else if (!has_daemon(start))
		return launch(start, program, error);
	return 0;
}

int start_advance(struct start *start, const tcopy_connect_options *options, struct error *error)
{
	if (start->log_fd < 0 && address_choose(options->socket, &start->address, error) < 0)
		return -1;
	if (take_step(start, options->program, error) < 0)
		return error_prefix(error, "cannot start a daemon at %s",
		                    text_quote(start->address.socket.sun_path).chars);
	return 0;
}

void start_deinit(struct start *start)
{
	if (start->launcher > 0 && !start->has_ended &&
	    waitpid(start->launcher, NULL, WNOHANG) == 0) {
		kill(start->launcher, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(start->launcher, NULL, 0));
	}
	if (start->log_fd >= 0) {
		/* A child that another thread has forked would keep the lock. */
		flock(start->log_fd, LOCK_UN);
		close(start->log_fd);
	}
}
