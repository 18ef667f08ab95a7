#include "daemon/server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/log.h"
#include "src/base/text.h"

#define PAUSE_MS 100

struct listener {
	struct address address;
	char lock_path[sizeof(struct sockaddr_un) + sizeof(".lock")];
	int lock_fd; /* set only while it is held */
	int fd;
	bool bound;
	bool failing;
	struct event *readable;
	struct event *resume;
	void (*on_accept)(void *context, int fd);
	void *context;
};

static int refuse_second_daemon(struct error *error)
{
	return error_set(error, ERROR_CONFLICT, "another daemon is already running there");
}

/* Without the lock, two daemons that found the same stale socket would each replace the other's. */
static int take_lock(struct listener *listener, struct error *error)
{
	while (listener->lock_fd < 0) {
		int fd = open(listener->lock_path, O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW,
		              0600);
		struct stat status;

		if (fd < 0)
			return error_errno(error, errno, "cannot open its lock file");
		if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0) {
			if (errno == EWOULDBLOCK)
				refuse_second_daemon(error);
			else
				error_errno(error, errno, "cannot take its lock");
			close(fd);
			return -1;
		}

		/* Its last holder may have removed the file since it was opened. */
		if (status.st_nlink > 0)
			listener->lock_fd = fd;
		else
			close(fd);
	}
	return 0;
}

static int remove_stale_socket(const struct address *address, struct error *error)
{
	struct stat status;
	int fd;

	if (lstat(address->socket.sun_path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, ERROR_CONFLICT, "it exists, and is not a socket");

	fd = address_connect(address, SOCK_NONBLOCK);
	if (fd >= 0)
		close(fd);
	if (fd >= 0 || fd == -EAGAIN)
		return refuse_second_daemon(error);
	if (fd != -ECONNREFUSED)
		return error_errno(error, -fd, "cannot tell whether the socket there is in use");
	if (unlink(address->socket.sun_path) < 0)
		return error_errno(error, errno, "cannot remove the stale socket");
	return 0;
}

static int bind_and_listen(struct listener *listener, mode_t mode, struct error *error)
{
	const struct sockaddr_un *address = &listener->address.socket;
	mode_t saved_mask;

	listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (listener->fd < 0)
		return error_errno(error, errno, "socket");

	saved_mask = umask(~mode & 0777);
	listener->bound = bind(listener->fd, (const struct sockaddr *)address, sizeof(*address)) ==
	                  0;
	umask(saved_mask);
	if (!listener->bound || listen(listener->fd, SOMAXCONN) < 0)
		return error_errno(error, errno, "%s", listener->bound ? "listen" : "bind");
	return 0;
}

static void on_readable(evutil_socket_t fd, short events UNUSED, void *argument)
{
	struct listener *listener = argument;
	int client = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct error error;

	if (client >= 0) {
		listener->failing = false;
		listener->on_accept(listener->context, client);
		return;
	}
	if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
		return;

	/* Out of descriptors, the socket stays readable: pause, or spin. */
	error_errno(&error, errno, "new clients must wait");
	if (!listener->failing)
		log_warning("%s", error.message);
	listener->failing = true;
	event_del(listener->readable);
	evtimer_add(listener->resume, (&(struct timeval){ .tv_usec = PAUSE_MS * 1000 }));
}

static void on_resume(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct listener *listener = argument;

	event_add(listener->readable, NULL);
}

static int listener_start(struct listener *listener, struct event_base *base, mode_t mode,
                          struct error *error)
{
	if (listener->address.origin == ADDRESS_SYSTEM && mkdir(ADDRESS_SYSTEM_FOLDER, 0755) < 0 &&
	    errno != EEXIST)
		return error_errno(error, errno,
		                   "cannot make its folder (--socket chooses another)");
	if (take_lock(listener, error) < 0 || remove_stale_socket(&listener->address, error) < 0 ||
	    bind_and_listen(listener, mode, error) < 0)
		return -1;

	listener->readable = event_new(base, listener->fd, EV_READ | EV_PERSIST, on_readable,
	                               listener);
	listener->resume = evtimer_new(base, on_resume, listener);
	if (!listener->readable || !listener->resume || event_add(listener->readable, NULL) < 0)
		return error_no_memory(error);
	return 0;
}

int listener_new(struct event_base *base, const struct address *address, mode_t mode,
                 void (*on_accept)(void *context, int fd), void *context,
                 struct listener **listenerp, struct error *error)
{
	struct listener *listener = malloc(sizeof(*listener));

	if (!listener)
		return error_no_memory(error);

	*listener = (struct listener){ .address = *address,
		                       .lock_fd = -1,
		                       .fd = -1,
		                       .on_accept = on_accept,
		                       .context = context };
	snprintf(listener->lock_path, sizeof(listener->lock_path), "%s.lock",
	         address->socket.sun_path);
	if (listener_start(listener, base, mode, error) < 0) {
		listener_free(listener);
		return error_prefix(error, "cannot listen on %s",
		                    text_quote(address->socket.sun_path).chars);
	}

	*listenerp = listener;
	return 0;
}

void listener_free(struct listener *listener)
{
	if (!listener)
		return;

	if (listener->readable)
		event_free(listener->readable);
	if (listener->resume)
		event_free(listener->resume);
	if (listener->bound)
		unlink(listener->address.socket.sun_path);
	if (listener->fd >= 0)
		close(listener->fd);
	if (listener->lock_fd >= 0) {
		unlink(listener->lock_path);
		close(listener->lock_fd);
	}
	free(listener);
}
