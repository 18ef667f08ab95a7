#include "proto/frame.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#define READER_USUAL_BYTES (4 * KIB)
#define FRAMES_PER_SEND 64

struct header {
	uint32_t n_bytes;
	uint32_t n_fds;
};

struct outgoing {
	struct outgoing *prev, *next;
	int fd;
	size_t n_sent, n_bytes;
	uint8_t bytes[];
};

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static int socket_failure(struct error *error)
{
	if (errno == EAGAIN || errno == EINTR)
		return 0;
	if (errno == EPIPE || errno == ECONNRESET)
		return error_set(error, ERROR_DISCONNECTED, "the connection was closed");
	return error_errno(error, errno, "the connection failed");
}

static bool peek_header(const struct frame_reader *reader, struct header *header)
{
	if (reader->end - reader->start < sizeof(*header))
		return false;

	memcpy(header, reader->bytes + reader->start, sizeof(*header));
	*header = (struct header){ le32toh(header->n_bytes), le32toh(header->n_fds) };
	return true;
}

/*
 * Moves the unfinished frame to the front of a buffer that fits it, and is no larger than
 * needed.
 */
static int make_room(struct frame_reader *reader, struct error *error)
{
	size_t capacity = READER_USUAL_BYTES;
	struct header header;

	if (peek_header(reader, &header))
		capacity = MAX(capacity, sizeof(header) + header.n_bytes);
	if (reader->start > 0) {
		memmove(reader->bytes, reader->bytes + reader->start, reader->end - reader->start);
		reader->end -= reader->start;
		reader->start = 0;
	}
	if (capacity != reader->capacity) {
		uint8_t *bytes = realloc(reader->bytes, capacity);

		if (!bytes)
			return error_no_memory(error);
		reader->bytes = bytes;
		reader->capacity = capacity;
	}
	return 0;
}

static int queue_fd(struct frame_reader *reader, struct msghdr *message, struct error *error)
{
	struct cmsghdr *control = CMSG_FIRSTHDR(message);
	int fd = FRAME_LOST_FD;

	if (control && control->cmsg_type == SCM_RIGHTS)
		memcpy(&fd, CMSG_DATA(control), sizeof(fd));
	else if (!(message->msg_flags & MSG_CTRUNC))
		return 0;

	if (reader->n_fds == ARRAY_SIZE(reader->fds)) {
		if (fd >= 0)
			close(fd);
		return error_set(
			error, ERROR_INVALID_ARGUMENT,
			"malformed frame: it has a descriptor that its header does not count");
	}
	reader->fds[reader->n_fds++] = fd;
	return 0;
}

int frame_reader_fill(struct frame_reader *reader, int socket, struct error *error)
{
	struct iovec room;
	struct msghdr message = { .msg_iov = &room, .msg_iovlen = 1 };
	union control control;
	ssize_t n_read;

	if (make_room(reader, error) < 0)
		return -1;

	room = (struct iovec){ reader->bytes + reader->end, reader->capacity - reader->end };
	if (reader->takes_fds) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_LEN(sizeof(int));
	}
	n_read = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (n_read < 0)
		return socket_failure(error);
	if (n_read == 0)
		return error_set(error, ERROR_DISCONNECTED, "the connection was closed");

	reader->end += (size_t)n_read;
	return reader->takes_fds && queue_fd(reader, &message, error) < 0 ? -1 : 1;
}

int frame_reader_next(struct frame_reader *reader, struct frame *frame, struct error *error)
{
	struct header header;

	if (!peek_header(reader, &header))
		return 0;
	if (header.n_bytes > FRAME_MAX_BYTES)
		return error_set(error, ERROR_LIMIT,
		                 "malformed frame: it claims %" PRIu32
		                 " bytes, but the limit is %" PRId64,
		                 header.n_bytes, FRAME_MAX_BYTES);
	if (header.n_fds > MIN(reader->n_fds, 1))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "malformed frame: it claims %" PRIu32
		                 " descriptors, but %u were taken",
		                 header.n_fds, reader->n_fds);
	if (reader->end - reader->start < sizeof(header) + header.n_bytes)
		return 0;

	*frame = (struct frame){ reader->bytes + reader->start + sizeof(header), header.n_bytes,
		                 FRAME_NO_FD };
	reader->start += sizeof(header) + header.n_bytes;
	if (header.n_fds > 0) {
		frame->fd = reader->fds[0];
		reader->fds[0] = reader->fds[1];
		reader->n_fds--;
	}
	return 1;
}

void frame_reader_deinit(struct frame_reader *reader)
{
	for (unsigned i = 0; i < reader->n_fds; i++)
		if (reader->fds[i] >= 0)
			close(reader->fds[i]);
	free(reader->bytes);
	*reader = (struct frame_reader){ 0 };
}

int frame_writer_add(struct frame_writer *writer, const ProtobufCMessage *message, int fd,
                     struct error *error)
{
	size_t n_bytes = protobuf_c_message_get_packed_size(message);
	struct header header = { htole32((uint32_t)n_bytes), htole32(fd >= 0) };
	struct outgoing *frame = NULL;

	if (n_bytes > FRAME_MAX_BYTES)
		error_set(error, ERROR_LIMIT,
		          "a message of %zu bytes is past the limit of %" PRId64, n_bytes,
		          FRAME_MAX_BYTES);
	else if (!(frame = malloc(sizeof(*frame) + sizeof(header) + n_bytes)))
		error_no_memory(error);
	if (!frame) {
		if (fd >= 0)
			close(fd);
		return -1;
	}

	*frame = (struct outgoing){ .fd = fd, .n_bytes = sizeof(header) + n_bytes };
	memcpy(frame->bytes, &header, sizeof(header));
	protobuf_c_message_pack(message, frame->bytes + sizeof(header));
	DL_APPEND(writer->queue, frame);
	writer->n_bytes += frame->n_bytes;
	writer->n_fds += fd >= 0;
	return 0;
}

/* Forgets the first @n_bytes of the queue, and the descriptors that go with them. */
static void advance(struct frame_writer *writer, size_t n_bytes)
{
	writer->n_bytes -= n_bytes;
	while (n_bytes > 0 && writer->queue) {
		struct outgoing *frame = writer->queue;
		size_t n_taken = MIN(n_bytes, frame->n_bytes - frame->n_sent);

		if (frame->fd >= 0) {
			close(frame->fd);
			frame->fd = FRAME_NO_FD;
			writer->n_fds--;
		}
		n_bytes -= n_taken;
		frame->n_sent += n_taken;
		if (frame->n_sent == frame->n_bytes) {
			DL_DELETE(writer->queue, frame);
			free(frame);
		}
	}
}

/* Sends the first frame, and those after it that have no descriptor of their own. */
static ssize_t send_some(const struct outgoing *frame, int socket)
{
	struct iovec parts[FRAMES_PER_SEND];
	struct msghdr message = { .msg_iov = parts };
	union control control = { .bytes = { 0 } };

	if (frame->fd >= 0) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(sizeof(int));
		memcpy(CMSG_DATA(&control.header), &frame->fd, sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	do {
		parts[message.msg_iovlen++] = (struct iovec){
			(void *)(frame->bytes + frame->n_sent), frame->n_bytes - frame->n_sent
		};
		frame = frame->next;
	} while (frame && frame->fd < 0 && message.msg_iovlen < ARRAY_SIZE(parts));
	return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int frame_writer_flush(struct frame_writer *writer, int socket, struct error *error)
{
	while (writer->queue) {
		ssize_t n_sent = send_some(writer->queue, socket);

		if (n_sent < 0)
			return socket_failure(error);
		advance(writer, (size_t)n_sent);
	}
	return 0;
}

void frame_writer_deinit(struct frame_writer *writer)
{
	advance(writer, writer->n_bytes);
}
