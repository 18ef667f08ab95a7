/* The socket to the keeper, which speaks systemd's notification protocol. */
#pragma once

#include <stdbool.h>

#include "src/base/error.h"

/* From a daemon that is stopping: it is not stuck, and wants 30 s from now. */
#define NOTIFY_MORE_TIME "EXTEND_TIMEOUT_USEC=30000000"

/* Whether systemd keeps this process's descriptors, or watches it, as tcopyd.service has it do. */
bool notify_systemd_supervises(void);

/* Connects to $NOTIFY_SOCKET. Gives -1 if that is not set. */
int notify_connect(int *socketp, struct error *error);

/* Never blocks. @fd goes with the message, unless it is -1. Returns 0 or a negative errno. */
int notify_send(int socket, const char *message, int fd);

/* The other end. Returns 1 with a message, and its descriptor or -1, or 0 if there is none. */
int notify_receive(int socket, char *message, size_t size, int *fd);
