#include "daemon/persist/notify.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/persist/inheritance.h"

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

bool notify_systemd_supervises(void)
{
	const char *path = getenv("NOTIFY_SOCKET");
	uint64_t watched = environment_number("WATCHDOG_PID");
	bool is_watched = environment_number("WATCHDOG_USEC") > 0 &&
	                  (watched == 0 || watched == (uint64_t)getpid());

	return path && *path && (is_watched || environment_number("FDSTORE") > 0);
}

int notify_connect(int *socketp, struct error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET");
	size_t length;
	int fd;

	*socketp = -1;
	if (!path || !*path)
		return 0;

	length = strnlen(path, sizeof(address.sun_path));
	memcpy(address.sun_path, path, length);
	if (*path == '@')
		address.sun_path[0] = '\0';

	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address,
	                      offsetof(struct sockaddr_un, sun_path) + length) < 0) {
		error_errno(error, errno, "cannot reach the service manager");
		if (fd >= 0)
			close(fd);
		return -1;
	}
	*socketp = fd;
	return 0;
}

int notify_send(int socket, const char *message, int fd)
{
	struct iovec text = { (void *)message, strlen(message) };
	struct msghdr header = { .msg_iov = &text, .msg_iovlen = 1 };
	union control control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };

	if (fd >= 0) {
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		header.msg_control = &control;
		header.msg_controllen = sizeof(control);
	}
	return sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int notify_receive(int socket, char *message, size_t size, int *fd)
{
	union control control;
	struct iovec text = { message, size - 1 };
	struct msghdr header = { .msg_iov = &text,
		                 .msg_iovlen = 1,
		                 .msg_control = &control,
		                 .msg_controllen = CMSG_LEN(sizeof(int)) };
	ssize_t n_bytes = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	if (n_bytes <= 0)
		return 0;

	message[n_bytes] = '\0';
	*fd = -1;
	if (CMSG_FIRSTHDR(&header))
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	return 1;
}
