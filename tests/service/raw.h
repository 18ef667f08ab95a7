/* One connection to the rig's daemon, without the library. */
#pragma once

#include "proto/arena.h"
#include "proto/frame.h"
#include "proto/wire.h"

extern struct raw {
	int fd;
	int received_fd; /* with the last reply; the test's to close */
	struct frame_reader reader;
	struct arena arena;
	uint64_t last_id;
} raw;

/* It replaces the last connection. */
void raw_connect(bool greet);
void raw_close(void);

void raw_send(Tcopy__Request *request);
void raw_send_many(Tcopy__Request *request, int n_times);
/* NULL once the daemon has closed the connection. Valid until the next. */
const Tcopy__Reply *raw_receive(void);
void raw_expect_error(enum error_code code, const char *part);

/* Opens @name read-only, and asks to map its first tensor. It leaves those replies unread. */
void raw_ask_for_memory(const char *name, int n_times);
