/* Finds each request's handler. */
#pragma once

#include "daemon/requests/call.h"

/* The dispatch callback of a struct daemon's connections. */
int requests_dispatch(struct connection *connection, const struct frame *frame,
                      struct error *error);
