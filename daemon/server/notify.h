/* Messages to the service manager, by systemd's notification protocol. */
#pragma once

#include "src/base/error.h"

/* Does nothing unless $NOTIFY_SOCKET is set. */
int notify_send(const char *message, struct error *error);
