#include "client/link/clone.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/link/releases.h"
#include "client/link/traffic.h"

/* A daemon that reads nothing must not hang a fork. What is left goes out later, in order. */
#define SEND_MS 500

/* Sends a one-way request with one end of a new socket, if there can be one. Returns the other. */
static int send_socket(struct link *link, const Tcopy__Request *request)
{
	int ends[2] = { FRAME_NO_FD, FRAME_NO_FD };
	struct error error;

	if (link->is_broken)
		return -1;

	socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
	if (frame_writer_add(&link->writer, &request->base, ends[1], &error) == 0)
		link_send_all(link, now_ms() + SEND_MS);
	return ends[0];
}

/* The mapping is never undone. Without it, the daemon waits for this process's death. */
static void queue_witness(struct link *link)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Witness witness = TCOPY__WITNESS__INIT;
	int fd = memfd_create("witness", MFD_CLOEXEC);
	void *mapped = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
	struct error ignored;

	WIRE_SET_REQUEST(&request, WITNESS, witness, &witness);
	if (mapped != MAP_FAILED && madvise(mapped, 1, MADV_DONTFORK) == 0 &&
	    fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK }) == 0)
		frame_writer_add(&link->writer, &request.base, fd, &ignored);
	else if (fd >= 0)
		close(fd);
}

void link_before_fork(struct link *link)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Clone clone = TCOPY__CLONE__INIT;

	WIRE_SET_REQUEST(&request, CLONE, clone, &clone);
	pthread_mutex_lock(&link->lock);
	link_frame_releases(link);
	link->child_fd = send_socket(link, &request);
}

void link_after_fork_in_parent(struct link *link)
{
	if (link->child_fd >= 0)
		close(link->child_fd);
	pthread_mutex_unlock(&link->lock);
}

void link_after_fork_in_child(struct link *link, bool has_mappings)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Claim claim = TCOPY__CLAIM__INIT;
	struct error error;
	int own_end;

	link_end_exchanges(link, EXCHANGE_INHERITED);
	link_reset_streams(link);
	pthread_cond_init(&link->progress, NULL);
	link->has_reader = false;
	link->n_pollers = 0;
	close(link->fd);
	link->fd = link->child_fd;
	link->n_connections++;
	link->welcome_due_ms = NO_DEADLINE;
	if (link->fd < 0) {
		error_set(&error, ERROR_LIMIT,
		          "there was no descriptor free for this child at fork");
		link_break(link, &error);
	}

	WIRE_SET_REQUEST(&request, CLAIM, claim, &claim);
	own_end = send_socket(link, &request);
	if (own_end >= 0)
		close(own_end);
	if (has_mappings && !link->is_broken) {
		queue_witness(link);
		link_send_all(link, now_ms() + SEND_MS);
	}
	pthread_mutex_unlock(&link->lock);
}
