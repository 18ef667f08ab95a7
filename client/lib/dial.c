#include "client/lib/dial.h"

#include <errno.h>

#include "src/base/text.h"

static bool nobody_listens(int result)
{
	return result == -ENOENT || result == -ECONNREFUSED || result == -ENOTDIR;
}

int dial(struct address *address, struct error *error)
{
	struct text tried = text_quote(address->socket.sun_path);
	int fd = address_connect(address, 0);

	if (nobody_listens(fd) && address->origin == ADDRESS_USER) {
		*address = address_system();
		text_append(&tried, " or %s", text_quote(address->socket.sun_path).chars);
		fd = address_connect(address, 0);
	}

	if (nobody_listens(fd))
		return error_set(error, ERROR_DISCONNECTED,
		                 "no daemon listens on %s: start tcopyd, or get a private one with "
		                 "`tcopyctl run -- COMMAND`",
		                 tried.chars);
	if (fd < 0)
		return error_errno(error, -fd, "cannot connect to %s",
		                   text_quote(address->socket.sun_path).chars);
	return fd;
}
