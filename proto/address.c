#include "proto/address.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/base/text.h"

static int address_init(struct address *address, enum address_origin origin, const char *start,
                        const char *end, struct error *error)
{
	size_t room = sizeof(address->socket.sun_path);
	int length;

	*address = (struct address){ .socket.sun_family = AF_UNIX, .origin = origin };
	length = snprintf(address->socket.sun_path, room, "%s%s", start, end);
	if (length == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT, "the socket's path is empty");
	if ((size_t)length >= room)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the socket's path %s%s has %d bytes, but the limit is %zu",
		                 text_quote(start).chars, end, length, room - 1);
	return 0;
}

int address_choose(const char *path, struct address *address, struct error *error)
{
	const char *chosen = secure_getenv("TCOPY_SOCKET");
	const char *folder = secure_getenv("XDG_RUNTIME_DIR");

	if (path)
		return address_init(address, ADDRESS_CHOSEN, path, "", error);
	if (chosen && *chosen)
		return address_init(address, ADDRESS_CHOSEN, chosen, "", error);
	if (folder && *folder)
		return address_init(address, ADDRESS_USER, folder, "/tcopy.sock", error);

	*address = address_system();
	return 0;
}

struct address address_system(void)
{
	return (struct address){ { AF_UNIX, ADDRESS_SYSTEM_FOLDER "/tcopy.sock" }, ADDRESS_SYSTEM };
}

int address_connect(const struct address *address, int flags)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
	int failure;

	if (fd < 0)
		return -errno;
	if (TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)&address->socket,
	                               sizeof(address->socket))) == 0)
		return fd;

	failure = errno;
	close(fd);
	return -failure;
}

void address_make_absolute(struct address *address)
{
	char *path = address->socket.sun_path;
	char whole[sizeof(address->socket.sun_path)];
	char folder[sizeof(whole)];

	if (*path != '/' && getcwd(folder, sizeof(folder)) &&
	    snprintf(whole, sizeof(whole), "%s/%s", folder, path) < (int)sizeof(whole))
		memcpy(path, whole, strlen(whole) + 1);
}
