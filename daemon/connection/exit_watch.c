#include "daemon/connection/exit_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Nothing tells when a lock has gone, so the daemon looks, ever less often. */
#define FIRST_LOOK_US 250
#define LAST_LOOK_US 2000000

void exit_watch_init(struct exit_watch *watch, struct session *session)
{
	*watch = (struct exit_watch){ .session = session, .death_fd = -EBADF, .witness_fd = -1 };
}

void exit_watch_deinit(struct exit_watch *watch)
{
	if (watch->died)
		event_free(watch->died);
	if (watch->look)
		event_free(watch->look);
	if (watch->death_fd >= 0)
		close(watch->death_fd);
	if (watch->witness_fd >= 0)
		close(watch->witness_fd);
	exit_watch_init(watch, watch->session);
}

/* The client's own open file would keep the lock for as long as the daemon had it. */
int exit_watch_set_witness(struct exit_watch *watch, int fd, struct error *error)
{
	char path[32];

	if (watch->witness_fd >= 0)
		return error_set(error, ERROR_CONFLICT, "the connection has a witness already");
	if (fcntl(fd, F_GET_SEALS) < 0)
		return error_set(error, ERROR_INVALID_ARGUMENT, "it came with no memfd");

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	watch->witness_fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return watch->witness_fd < 0 ? error_errno(error, errno, "cannot open the witness") : 0;
}

void exit_watch_stop(struct exit_watch *watch, bool is_dead)
{
	exit_watch_deinit(watch);
	if (watch->session->state == SESSION_CLOSED)
		session_end(watch->session, is_dead);
}

static void on_died(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct exit_watch *watch = argument;

	session_hold(watch->session);
	exit_watch_stop(watch, true);
	session_release(watch->session);
}

static void look_later(struct exit_watch *watch)
{
	watch->look_us = MIN(MAX(2 * watch->look_us, FIRST_LOOK_US), LAST_LOOK_US);
	evtimer_add(watch->look,
	            (&(struct timeval){ watch->look_us / 1000000, watch->look_us % 1000000 }));
}

static void on_look(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct flock lock = { .l_type = F_WRLCK };
	struct exit_watch *watch = argument;

	if (fcntl(watch->witness_fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK) {
		look_later(watch);
		return;
	}
	session_hold(watch->session);
	session_end_leases(watch->session, true);
	session_release(watch->session);
}

void exit_watch_start(struct exit_watch *watch, struct event_base *base)
{
	if (watch->death_fd >= 0)
		watch->died = event_new(base, watch->death_fd, EV_READ, on_died, watch);
	if (!watch->died || event_add(watch->died, NULL) < 0) {
		exit_watch_stop(watch, watch->death_fd == -ESRCH);
		return;
	}

	if (watch->witness_fd >= 0)
		watch->look = evtimer_new(base, on_look, watch);
	if (watch->look)
		look_later(watch);
}
