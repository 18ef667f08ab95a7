/* Where the daemon listens. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

#include "src/base/error.h"

#define ADDRESS_SYSTEM_FOLDER "/run/tcopy"

enum address_origin {
	ADDRESS_CHOSEN, /* by an option or by $TCOPY_SOCKET */
	ADDRESS_USER,   /* $XDG_RUNTIME_DIR/tcopy.sock */
	ADDRESS_SYSTEM,
};

struct address {
	struct sockaddr_un socket;
	enum address_origin origin;
};

/* The first that is set of @path, $TCOPY_SOCKET, the user's socket and the system's. */
int address_choose(const char *path, struct address *address, struct error *error);
struct address address_system(void);
/* So that it still holds after a change of folder. One that would not fit stays as it is. */
void address_make_absolute(struct address *address);

/* Returns a connected descriptor, or a negative errno. @flags may hold SOCK_NONBLOCK. */
int address_connect(const struct address *address, int flags);
