#include "client/link/dial.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/base/text.h"

/* The caller holds locks, so it cannot be asked whether to go on. */
#define FULL_QUEUE_MS 200
#define FULL_QUEUE_PAUSE_US 5000

/* A daemon that is stopped accepts nobody, and once its queue is full, connect() would block. */
static int connect_briefly(const struct address *address)
{
	int64_t deadline_ms = now_ms() + FULL_QUEUE_MS;
	int fd;

	while ((fd = address_connect(address, SOCK_NONBLOCK)) == -EAGAIN && now_ms() < deadline_ms)
		usleep(FULL_QUEUE_PAUSE_US);
	return fd;
}

static bool nobody_listens(int result)
{
	return result == -ENOENT || result == -ECONNREFUSED || result == -ENOTDIR;
}

int dial(struct address *address, struct error *error)
{
	struct text tried = text_quote(address->socket.sun_path);
	int fd = connect_briefly(address);

	if (nobody_listens(fd) && address->origin == ADDRESS_USER) {
		*address = address_system();
		text_append(&tried, " or %s", text_quote(address->socket.sun_path).chars);
		fd = connect_briefly(address);
	}

	if (nobody_listens(fd))
		return error_set(error, ERROR_DISCONNECTED,
		                 "no daemon listens on %s: start tcopyd, or get a private one with "
		                 "`tcopyctl run -- COMMAND`",
		                 tried.chars);
	if (fd == -EAGAIN)
		return error_set(
			error, ERROR_TIMEOUT,
			"the daemon at %s is not taking connections, and its queue is full",
			text_quote(address->socket.sun_path).chars);
	if (fd < 0)
		return error_errno(error, -fd, "cannot connect to %s",
		                   text_quote(address->socket.sun_path).chars);
	return fd;
}
