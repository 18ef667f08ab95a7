/* The socket between the daemon and a helper. The two take turns to send one Trial. */
#pragma once

#include "proto/arena.h"
#include "proto/frame.h"
#include "proto/trial.pb-c.h"
#include "proto/wire.h"

/* Zero all but the descriptor. */
struct channel {
	int fd;
	struct frame_reader reader;
};

/* A Trial that has arrived. Zero it first, and pass it to letter_deinit() whatever happens. */
struct letter {
	const Tcopy__Trial *trial;
	struct arena arena;
	int fd; /* as in struct frame */
};

/* Closes the socket. */
void channel_deinit(struct channel *channel);

/* Takes @fd, as frame_writer_add() does. */
int channel_send(struct channel *channel, const Tcopy__Trial *trial, int fd, struct error *error);
/* The deadline is by now_ms(). Fails with ERROR_TIMEOUT after it. */
int channel_receive(struct channel *channel, int64_t deadline_ms, struct letter *letter,
                    struct error *error);

/* The caller then owns the descriptor, which may be FRAME_NO_FD. */
int letter_take_fd(struct letter *letter);
void letter_deinit(struct letter *letter);
