#include "daemon/server/notify.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int notify_send(const char *message, struct error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET");
	size_t length;
	int r = 0;
	int fd;

	if (!path || !*path)
		return 0;

	length = strnlen(path, sizeof(address.sun_path));
	memcpy(address.sun_path, path, length);
	if (*path == '@')
		address.sun_path[0] = '\0';

	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 ||
	    sendto(fd, message, strlen(message), MSG_NOSIGNAL, (struct sockaddr *)&address,
	           offsetof(struct sockaddr_un, sun_path) + length) < 0)
		r = error_errno(error, errno, "cannot send %s to the service manager", message);
	if (fd >= 0)
		close(fd);
	return r;
}
