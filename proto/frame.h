/* Frames on a stream socket, as tcopy.proto describes them. Nothing here blocks. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "src/base/error.h"

#define FRAME_MAX_BYTES MIB
#define FRAME_NO_FD (-1)
/* The frame came with a descriptor, but this process had no room for it. */
#define FRAME_LOST_FD (-2)

struct frame {
	const uint8_t *bytes; /* valid until the reader is next used */
	size_t n_bytes;
	int fd; /* the caller's to close */
};

/* A zeroed reader is ready, and discards descriptors. */
struct frame_reader {
	bool takes_fds;
	uint8_t *bytes;
	size_t start, end, capacity;
	/* A read ends after a descriptor, so only an unfinished frame's can wait beside it. */
	int fds[2];
	unsigned n_fds;
};

/* Reads once. Returns 1 if bytes came, else 0. The end of the stream is ERROR_DISCONNECTED. */
int frame_reader_fill(struct frame_reader *reader, int socket, struct error *error);
/* Returns 1 with a frame, or 0 if it takes more bytes. Fill only after a 0. */
int frame_reader_next(struct frame_reader *reader, struct frame *frame, struct error *error);
void frame_reader_deinit(struct frame_reader *reader);

/* A zeroed writer is ready. */
struct frame_writer {
	struct outgoing *queue;
	size_t n_bytes; /* not yet sent */
	unsigned n_fds;
};

/* Takes @fd, unless it is FRAME_NO_FD, even if it fails. */
int frame_writer_add(struct frame_writer *writer, const ProtobufCMessage *message, int fd,
                     struct error *error);
/* Sends what the socket will take. */
int frame_writer_flush(struct frame_writer *writer, int socket, struct error *error);
void frame_writer_deinit(struct frame_writer *writer);
