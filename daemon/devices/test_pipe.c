#include "daemon/devices/test_pipe.h"

#include <poll.h>
#include <unistd.h>

void test_pipe_deinit(struct test_pipe *pipe)
{
	close(pipe->fd);
	frame_reader_deinit(&pipe->reader);
}

/* One small message at a time always fits the socket. */
int test_pipe_send(struct test_pipe *pipe, const Tcopy__SharingTest *body, int fd,
                   struct error *error)
{
	struct frame_writer writer = { 0 };
	int r = frame_writer_add(&writer, &body->base, fd, error);

	if (r == 0)
		r = frame_writer_flush(&writer, pipe->fd, error);
	frame_writer_deinit(&writer);
	return r;
}

int test_pipe_receive(struct test_pipe *pipe, int64_t deadline_ms, struct test_message *message,
                      struct error *error)
{
	struct pollfd target = { pipe->fd, POLLIN, 0 };
	struct frame frame;
	int r;

	pipe->reader.takes_fds = true;
	while ((r = frame_reader_next(&pipe->reader, &frame, error)) == 0) {
		int64_t wait_ms = deadline_ms - now_ms();

		if (wait_ms <= 0)
			return error_set(error, ERROR_TIMEOUT, "no answer came in time");
		if (poll(&target, 1, (int)MIN(wait_ms, INT32_MAX)) > 0 &&
		    frame_reader_fill(&pipe->reader, pipe->fd, error) < 0)
			return -1;
	}
	if (r < 0)
		return -1;

	message->fd = frame.fd;
	message->body = arena_decode(&message->arena, &tcopy__sharing_test__descriptor, frame.bytes,
	                             frame.n_bytes, error);
	if (!message->body && frame.fd >= 0)
		close(frame.fd);
	return message->body ? 0 : -1;
}

int test_message_take_fd(struct test_message *message)
{
	int fd = message->body && message->fd >= 0 ? message->fd : FRAME_NO_FD;

	message->fd = FRAME_NO_FD;
	return fd;
}

void test_message_deinit(struct test_message *message)
{
	int fd = test_message_take_fd(message);

	if (fd >= 0)
		close(fd);
	arena_deinit(&message->arena);
}
