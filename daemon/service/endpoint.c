#include "daemon/service/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static int refuse_second_daemon(struct error *error)
{
	return error_set(error, ERROR_CONFLICT, "another daemon is already running there");
}

/* Without the lock, two daemons that found the same stale socket would each replace the other's. */
static int take_lock(struct endpoint *endpoint, struct error *error)
{
	while (endpoint->lock_fd < 0) {
		int fd = open(endpoint->lock_path, O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW,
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
			endpoint->lock_fd = fd;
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

static int bind_and_listen(struct endpoint *endpoint, mode_t mode, struct error *error)
{
	const struct sockaddr_un *address = &endpoint->address.socket;
	mode_t saved_mask;

	endpoint->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (endpoint->fd < 0)
		return error_errno(error, errno, "socket");

	saved_mask = umask(~mode & 0777);
	endpoint->bound = bind(endpoint->fd, (const struct sockaddr *)address, sizeof(*address)) ==
	                  0;
	umask(saved_mask);
	if (!endpoint->bound || listen(endpoint->fd, SOMAXCONN) < 0)
		return error_errno(error, errno, "%s", endpoint->bound ? "listen" : "bind");
	return 0;
}

static int create(struct endpoint *endpoint, mode_t mode, struct error *error)
{
	snprintf(endpoint->lock_path, sizeof(endpoint->lock_path), "%s.lock",
	         endpoint->address.socket.sun_path);
	if (endpoint->address.origin == ADDRESS_SYSTEM && mkdir(ADDRESS_SYSTEM_FOLDER, 0755) < 0 &&
	    errno != EEXIST)
		return error_errno(error, errno,
		                   "cannot make its folder (--socket chooses another)");
	if (take_lock(endpoint, error) < 0 || remove_stale_socket(&endpoint->address, error) < 0)
		return -1;
	return bind_and_listen(endpoint, mode, error);
}

static int adopt(struct endpoint *endpoint, struct error *error)
{
	socklen_t size = sizeof(endpoint->address.socket) - 1;

	if (getsockname(endpoint->fd, (struct sockaddr *)&endpoint->address.socket, &size) < 0 ||
	    fcntl(endpoint->fd, F_SETFL, O_NONBLOCK) < 0)
		return error_errno(error, errno, "cannot use the inherited socket");
	if (endpoint->address.socket.sun_family != AF_UNIX)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the inherited socket is no Unix socket");
	return 0;
}

int endpoint_init(struct endpoint *endpoint, const struct options *options,
                  struct inheritance *inheritance, struct error *error)
{
	*endpoint = (struct endpoint){ .lock_fd = -1,
		                       .fd = inheritance_take_listener(inheritance) };
	if (endpoint->fd >= 0)
		return adopt(endpoint, error);

	if (address_choose(options->socket, &endpoint->address, error) < 0)
		return -1;
	if (create(endpoint, options->socket_mode, error) < 0)
		return error_prefix(error, "cannot listen on %s",
		                    text_quote(endpoint->address.socket.sun_path).chars);
	return 0;
}

void endpoint_deinit(struct endpoint *endpoint)
{
	if (endpoint->bound)
		unlink(endpoint->address.socket.sun_path);
	if (endpoint->fd >= 0)
		close(endpoint->fd);
	if (endpoint->lock_fd >= 0) {
		unlink(endpoint->lock_path);
		close(endpoint->lock_fd);
	}
}
