#include "client/link/readiness.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* How often a link is read if the kernel has no room to listen to it. */
#define DEAF_MS 20

int readiness_add(struct readiness *readiness, int fd, uint32_t tag, struct error *error)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u32 = tag };

	if (fd < 0 || epoll_ctl(readiness->fd, EPOLL_CTL_ADD, fd, &event) < 0)
		return error_errno(error, errno, "cannot make a descriptor to poll");
	return 0;
}

void readiness_remove(struct readiness *readiness, int fd)
{
	epoll_ctl(readiness->fd, EPOLL_CTL_DEL, fd, NULL);
}

int readiness_init(struct readiness *readiness, struct error *error)
{
	*readiness = (struct readiness){ epoll_create1(EPOLL_CLOEXEC), -1, -1, NO_DEADLINE };
	if (readiness->fd >= 0)
		readiness->bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (readiness->bell_fd >= 0)
		readiness->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (readiness_add(readiness, readiness->timer_fd, 0, error) < 0)
		return -1;
	return readiness_add(readiness, readiness->bell_fd, 0, error);
}

void readiness_deinit(struct readiness *readiness)
{
	int fds[] = { readiness->fd, readiness->bell_fd, readiness->timer_fd };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

void readiness_ring(struct readiness *readiness)
{
	eventfd_write(readiness->bell_fd, 1);
}

void readiness_silence(struct readiness *readiness)
{
	eventfd_t n_rings;

	eventfd_read(readiness->bell_fd, &n_rings);
}

/* Setting it also forgets that it has expired. */
static void set_timer(struct readiness *readiness, int64_t due_ms)
{
	struct itimerspec setting = { 0 };

	if (due_ms != NO_DEADLINE)
		setting.it_value = (struct timespec){ due_ms / 1000, due_ms % 1000 * 1000000 };
	timerfd_settime(readiness->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
	readiness->due_ms = due_ms;
}

void readiness_wake_by(struct readiness *readiness, int64_t due_ms)
{
	if (due_ms < readiness->due_ms)
		set_timer(readiness, due_ms);
}

/*
 * One shot, so that nobody need remove a socket: another thread may close it at any moment. A link
 * that is broken has rung its alarms.
 */
void readiness_listen(struct readiness *readiness, struct link *link)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT };

	pthread_mutex_lock(&link->lock);
	if (!link->is_broken && epoll_ctl(readiness->fd, EPOLL_CTL_MOD, link->fd, &event) < 0 &&
	    epoll_ctl(readiness->fd, EPOLL_CTL_ADD, link->fd, &event) < 0)
		readiness_wake_by(readiness, now_ms() + DEAF_MS);
	pthread_mutex_unlock(&link->lock);
}

bool readiness_take(struct readiness *readiness)
{
	struct epoll_event events[64];

	epoll_wait(readiness->fd, events, ARRAY_SIZE(events), 0);
	if (now_ms() < readiness->due_ms)
		return false;

	set_timer(readiness, NO_DEADLINE);
	return true;
}
