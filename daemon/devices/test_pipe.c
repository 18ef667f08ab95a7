#include "daemon/devices/test_pipe.h"

#include <poll.h>
#include <unistd.h>

void channel_deinit(struct channel *channel)
{
	close(channel->fd);
	frame_reader_deinit(&channel->reader);
}

/* One small message at a time always fits the socket. */
int channel_send(struct channel *channel, const Tcopy__Trial *trial, int fd, struct error *error)
{
	struct frame_writer writer = { 0 };
	int r = frame_writer_add(&writer, &trial->base, fd, error);

	if (r == 0)
		r = frame_writer_flush(&writer, channel->fd, error);
	frame_writer_deinit(&writer);
	return r;
}

int channel_receive(struct channel *channel, int64_t deadline_ms, struct letter *letter,
                    struct error *error)
{
	struct pollfd target = { channel->fd, POLLIN, 0 };
	struct frame frame;
	int r;

	channel->reader.takes_fds = true;
	while ((r = frame_reader_next(&channel->reader, &frame, error)) == 0) {
		int64_t wait_ms = deadline_ms - now_ms();

		if (wait_ms <= 0)
			return error_set(error, ERROR_TIMEOUT, "no answer came in time");
		if (poll(&target, 1, (int)MIN(wait_ms, INT32_MAX)) > 0 &&
		    frame_reader_fill(&channel->reader, channel->fd, error) < 0)
			return -1;
	}
	if (r < 0)
		return -1;

	letter->fd = frame.fd;
	letter->trial = arena_decode(&letter->arena, &tcopy__trial__descriptor, frame.bytes,
	                             frame.n_bytes, error);
	if (!letter->trial && frame.fd >= 0)
		close(frame.fd);
	return letter->trial ? 0 : -1;
}

int letter_take_fd(struct letter *letter)
{
	int fd = letter->trial && letter->fd >= 0 ? letter->fd : FRAME_NO_FD;

	letter->fd = FRAME_NO_FD;
	return fd;
}

void letter_deinit(struct letter *letter)
{
	int fd = letter_take_fd(letter);

	if (fd >= 0)
		close(fd);
	arena_deinit(&letter->arena);
}
