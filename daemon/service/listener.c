#include "daemon/service/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/base/log.h"

#define PAUSE_MS 100

struct listener {
	int spare_fd; /* given up, when there is no other, to tell a client so */
	bool failing;
	struct event *readable;
	struct event *resume;
	accept_function *on_accept;
	void *context;
};

static bool accept_one(struct listener *listener, int socket, const struct error *refusal)
{
	int fd = accept4(socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd >= 0)
		listener->on_accept(listener->context, fd, refusal);
	return fd >= 0 || errno == EAGAIN || errno == EINTR || errno == ECONNABORTED;
}

static void on_readable(evutil_socket_t socket, short events UNUSED, void *argument)
{
	struct listener *listener = argument;
	bool was_failing = listener->failing;
	struct error error;

	if (listener->spare_fd < 0)
		listener->spare_fd = fcntl(socket, F_DUPFD_CLOEXEC, 0);
	listener->failing = !accept_one(listener, socket, NULL);
	if (!listener->failing)
		return;

	error_errno(&error, errno, "the daemon can take no more connections");
	if (!was_failing)
		log_warning("%s", error.message);
	if (listener->spare_fd >= 0)
		close(listener->spare_fd);
	if (!accept_one(listener, socket, &error)) {
		/* The socket stays readable: pause, or spin. */
		event_del(listener->readable);
		evtimer_add(listener->resume, (&(struct timeval){ .tv_usec = PAUSE_MS * 1000 }));
	}
	listener->spare_fd = fcntl(socket, F_DUPFD_CLOEXEC, 0);
}

static void on_resume(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct listener *listener = argument;

	event_add(listener->readable, NULL);
}

int listener_new(struct event_base *base, int socket, accept_function *on_accept, void *context,
                 struct listener **listenerp, struct error *error)
{
	struct listener *listener = malloc(sizeof(*listener));

	if (!listener)
		return error_no_memory(error);

	*listener = (struct listener){
		.spare_fd = fcntl(socket, F_DUPFD_CLOEXEC, 0),
		.readable = event_new(base, socket, EV_READ | EV_PERSIST, on_readable, listener),
		.resume = evtimer_new(base, on_resume, listener),
		.on_accept = on_accept,
		.context = context,
	};
	if (!listener->readable || !listener->resume || event_add(listener->readable, NULL) < 0) {
		listener_free(listener);
		return error_no_memory(error);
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
	if (listener->spare_fd >= 0)
		close(listener->spare_fd);
	free(listener);
}
