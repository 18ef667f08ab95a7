/* The socket between the daemon and a helper. The two take turns to send one SharingTest. */
#pragma once

#include "proto/arena.h"
#include "proto/frame.h"
#include "proto/sharing_test.pb-c.h"
#include "proto/wire.h"

/* Zero all but the descriptor. */
struct test_pipe {
	int fd;
	struct frame_reader reader;
};

/*
 * A SharingTest that has arrived. Zero it first, and pass it to test_message_deinit() whatever
 * happens.
 */
struct test_message {
	const Tcopy__SharingTest *body;
	struct arena arena;
	int fd; /* as in struct frame */
};

/* Closes the socket. */
void test_pipe_deinit(struct test_pipe *pipe);

/* Takes @fd, as frame_writer_add() does. */
int test_pipe_send(struct test_pipe *pipe, const Tcopy__SharingTest *body, int fd,
                   struct error *error);
/* The deadline is by now_ms(). Fails with ERROR_TIMEOUT after it. */
int test_pipe_receive(struct test_pipe *pipe, int64_t deadline_ms, struct test_message *message,
                      struct error *error);

/* The caller then owns the descriptor, which may be FRAME_NO_FD. */
int test_message_take_fd(struct test_message *message);
void test_message_deinit(struct test_message *message);
