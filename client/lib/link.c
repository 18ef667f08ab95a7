#include "client/lib/link.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define IDS_PER_FRAME 65536
/* How often a thread that waits to send looks whether the reading has fallen to it. */
#define SENDER_POLL_MS 10
/* A daemon that reads nothing for this long learns the rest from the closed socket. */
#define FAREWELL_MS 1000

/* Without memory the id is lost, and what it stands for is held until the connection closes. */
static void id_list_add(struct id_list *list, uint64_t id)
{
	if (list->count == list->capacity) {
		size_t capacity = MAX(2 * list->capacity, 16);
		uint64_t *ids = reallocarray(list->ids, capacity, sizeof(*ids));

		if (!ids)
			return;
		list->ids = ids;
		list->capacity = capacity;
	}
	list->ids[list->count++] = id;
}

static bool is_broken(const struct link *link)
{
	return link->failure.code != ERROR_NONE;
}

static void link_break(struct link *link, const struct error *cause)
{
	if (!is_broken(link))
		error_set(&link->failure, ERROR_DISCONNECTED, "lost the daemon at %s: %s",
		          text_quote(link->address.socket.sun_path).chars, cause->message);
	pthread_cond_broadcast(&link->progress);
}

static void exchange_clear(struct exchange *exchange)
{
	if (exchange->reply && exchange->fd >= 0)
		close(exchange->fd);
	arena_deinit(&exchange->arena);
	*exchange = (struct exchange){ 0 };
}

/* Hands a reply, with its arena and descriptor, to whoever waits for it. */
static int deliver(struct link *link, struct exchange *arrival, struct error *error)
{
	const Tcopy__Reply *reply = arrival->reply;
	struct exchange *exchange = table_find(&link->exchanges, &reply->id, sizeof(reply->id));

	if (exchange) {
		table_remove(&link->exchanges, &exchange->link);
		*exchange = *arrival;
		*arrival = (struct exchange){ 0 };
		pthread_cond_broadcast(&link->progress);
	} else if (reply->kind_case == TCOPY__REPLY__KIND_RECALL) {
		id_list_add(&link->recalls, reply->recall->segment);
	} else if (reply->id == 0 && reply->kind_case == TCOPY__REPLY__KIND_ERROR) {
		return wire_to_error(reply->error, error);
	}
	return 0;
}

static int take_frame(struct link *link, const struct frame *frame, struct error *error)
{
	struct exchange arrival = { .fd = frame->fd };
	int r = -1;

	arrival.reply = arena_decode(&arrival.arena, &tcopy__reply__descriptor, frame->bytes,
	                             frame->n_bytes, error);
	if (arrival.reply)
		r = deliver(link, &arrival, error);
	else if (frame->fd >= 0)
		close(frame->fd);
	exchange_clear(&arrival);
	return r;
}

/* Reads once. Returns whether anything came. */
static bool receive(struct link *link)
{
	struct error error;
	struct frame frame;
	int n_reads = frame_reader_fill(&link->reader, link->fd, &error);
	int r = n_reads;

	while (r > 0 && (r = frame_reader_next(&link->reader, &frame, &error)) > 0)
		if (take_frame(link, &frame, &error) < 0)
			r = -1;
	if (r < 0)
		link_break(link, &error);
	return n_reads > 0 && r == 0;
}

static void send_queued(struct link *link)
{
	struct error error;

	if (frame_writer_flush(&link->writer, link->fd, &error) < 0)
		link_break(link, &error);
}

/* Waits until something may have changed. Returns false once the deadline has passed. */
static bool wait_for_progress(struct link *link, int64_t deadline_ms)
{
	int64_t wait_ms = deadline_ms == NO_DEADLINE ? INT32_MAX : deadline_ms - now_ms();
	struct pollfd target = { link->fd, link->writer.n_bytes > 0 ? POLLOUT : 0, 0 };
	bool reads = !link->has_reader;

	if (!reads && !target.events) {
		struct timespec deadline = { deadline_ms / 1000, deadline_ms % 1000 * 1000000 };

		pthread_cond_clockwait(&link->progress, &link->lock, CLOCK_MONOTONIC, &deadline);
		return wait_ms > 0;
	}

	link->has_reader = true;
	target.events |= reads ? POLLIN : 0;
	pthread_mutex_unlock(&link->lock);
	poll(&target, 1, (int)MAX(MIN(wait_ms, reads ? INT32_MAX : SENDER_POLL_MS), 0));
	pthread_mutex_lock(&link->lock);

	if (reads) {
		link->has_reader = false;
		pthread_cond_broadcast(&link->progress);
		receive(link);
	}
	send_queued(link);
	return wait_ms > 0;
}

static void send_all(struct link *link, int64_t deadline_ms)
{
	send_queued(link);
	while (link->writer.n_bytes > 0 && !is_broken(link) && wait_for_progress(link, deadline_ms))
		;
}

/* Turns a list into one-way requests. @count and @ids are the fields of @request that take it. */
static void frame_ids(struct link *link, struct id_list *list, const Tcopy__Request *request,
                      size_t *count, uint64_t **ids)
{
	struct error error;

	while (list->count > 0) {
		*count = MIN(list->count, IDS_PER_FRAME);
		*ids = list->ids + list->count - *count;
		if (frame_writer_add(&link->writer, &request->base, FRAME_NO_FD, &error) < 0)
			return;
		list->count -= *count;
	}
}

static void frame_releases(struct link *link)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Delete delete = TCOPY__DELETE__INIT;
	Tcopy__Unmap unmap = TCOPY__UNMAP__INIT;

	WIRE_SET_REQUEST(&request, UNMAP, unmap, &unmap);
	frame_ids(link, &link->unmaps, &request, &unmap.n_segments, &unmap.segments);
	WIRE_SET_REQUEST(&request, DELETE, delete_, &delete);
	frame_ids(link, &link->deletes, &request, &delete.n_handles, &delete.handles);
}

static int expect_locked(struct link *link, struct exchange *exchange, struct error *error)
{
	if (is_broken(link)) {
		*error = link->failure;
		return -1;
	}

	exchange->id = ++link->last_id;
	if (table_add(&link->exchanges, &exchange->link, &exchange->id, sizeof(exchange->id),
	              error) < 0)
		return -1;
	exchange->pending = true;
	return 0;
}

int link_expect(struct link *link, struct exchange *exchange, struct error *error)
{
	int r;

	pthread_mutex_lock(&link->lock);
	r = expect_locked(link, exchange, error);
	pthread_mutex_unlock(&link->lock);
	return r;
}

static bool is_settled(const struct link *link, const struct exchange *exchange)
{
	return exchange->reply || exchange->inherited || is_broken(link);
}

bool link_has_answered(struct link *link, const struct exchange *exchange)
{
	bool answered;

	pthread_mutex_lock(&link->lock);
	answered = is_settled(link, exchange);
	pthread_mutex_unlock(&link->lock);
	return answered;
}

static int start_locked(struct link *link, Tcopy__Request *request, struct exchange *exchange,
                        struct error *error)
{
	if (expect_locked(link, exchange, error) < 0)
		return -1;

	request->id = exchange->id;
	frame_releases(link);
	if (frame_writer_add(&link->writer, &request->base, FRAME_NO_FD, error) < 0)
		return -1;
	send_all(link, NO_DEADLINE);
	return 0;
}

int link_start(struct link *link, Tcopy__Request *request, struct exchange *exchange,
               struct error *error)
{
	int r;

	pthread_mutex_lock(&link->lock);
	r = start_locked(link, request, exchange, error);
	pthread_mutex_unlock(&link->lock);
	return r;
}

int link_wait(struct link *link, struct exchange *exchange, Tcopy__Reply__KindCase expected,
              int64_t deadline_ms, struct error *error)
{
	const Tcopy__Reply *reply;

	pthread_mutex_lock(&link->lock);
	while (!is_settled(link, exchange) && wait_for_progress(link, deadline_ms))
		;
	reply = exchange->reply;
	if (exchange->inherited)
		link_refuse_inherited(error);
	else if (!reply && is_broken(link))
		*error = link->failure;
	else if (!reply)
		error_set(error, ERROR_TIMEOUT, "the daemon at %s has not answered in time",
		          text_quote(link->address.socket.sun_path).chars);
	pthread_mutex_unlock(&link->lock);

	if (!reply)
		return -1;
	if (reply->kind_case == TCOPY__REPLY__KIND_ERROR)
		return wire_to_error(reply->error, error);
	if (reply->kind_case != expected)
		return error_set(error, ERROR_SYSTEM, "the daemon sent a reply of kind %d, not %d",
		                 reply->kind_case, expected);
	return 0;
}

int link_call(struct link *link, Tcopy__Request *request, Tcopy__Reply__KindCase expected,
              struct exchange *exchange, struct error *error)
{
	if (link_start(link, request, exchange, error) < 0)
		return -1;
	return link_wait(link, exchange, expected, NO_DEADLINE, error);
}

int link_command(struct link *link, Tcopy__Request *request, struct error *error)
{
	struct exchange exchange = { 0 };
	int r = link_call(link, request, TCOPY__REPLY__KIND__NOT_SET, &exchange, error);

	exchange_deinit(link, &exchange);
	return r;
}

void exchange_deinit(struct link *link, struct exchange *exchange)
{
	pthread_mutex_lock(&link->lock);
	if (exchange->pending)
		table_remove(&link->exchanges, &exchange->link);
	pthread_mutex_unlock(&link->lock);
	exchange_clear(exchange);
}

static void queue_id(struct link *link, struct id_list *list, uint64_t id)
{
	pthread_mutex_lock(&link->lock);
	if (!is_broken(link))
		id_list_add(list, id);
	pthread_mutex_unlock(&link->lock);
}

void link_queue_delete(struct link *link, uint64_t handle)
{
	queue_id(link, &link->deletes, handle);
}

void link_queue_unmap(struct link *link, uint64_t segment)
{
	queue_id(link, &link->unmaps, segment);
}

bool link_poll(struct link *link)
{
	bool has_output;

	pthread_mutex_lock(&link->lock);
	if (!is_broken(link)) {
		frame_releases(link);
		send_queued(link);
	}
	while (!link->has_reader && !is_broken(link) && receive(link))
		;
	has_output = link->writer.n_bytes > 0 && !is_broken(link);
	pthread_mutex_unlock(&link->lock);
	return has_output;
}

uint64_t link_take_recall(struct link *link)
{
	uint64_t segment = 0;

	pthread_mutex_lock(&link->lock);
	if (link->recalls.count > 0)
		segment = link->recalls.ids[--link->recalls.count];
	pthread_mutex_unlock(&link->lock);
	return segment;
}

static bool nobody_listens(int result)
{
	return result == -ENOENT || result == -ECONNREFUSED || result == -ENOTDIR;
}

/* Returns the descriptor, and leaves in @address where it leads. */
static int dial(struct address *address, struct error *error)
{
	struct text tried = text_quote(address->socket.sun_path);
	int fd = address_connect(address, 0);

	if (nobody_listens(fd) && address->origin == ADDRESS_USER) {
		*address = address_system();
		text_append(&tried, " or %s", text_quote(address->socket.sun_path).chars);
		fd = address_connect(address, 0);
	}

	if (nobody_listens(fd))
		return error_set(error, ERROR_DISCONNECTED,
		                 "no daemon listens on %s: start tcopyd, or get a private one with "
		                 "`tcopyctl run -- COMMAND`",
		                 tried.chars);
	if (fd < 0)
		return error_errno(error, -fd, "cannot connect to %s",
		                   text_quote(address->socket.sun_path).chars);
	return fd;
}

int link_init(struct link *link, const char *path, struct error *error)
{
	*link = (struct link){ .reader.takes_fds = true };
	if (address_choose(path, &link->address, error) < 0)
		return -1;
	link->fd = dial(&link->address, error);
	if (link->fd < 0)
		return -1;

	pthread_mutex_init(&link->lock, NULL);
	pthread_cond_init(&link->progress, NULL);
	return 0;
}

void link_deinit(struct link *link)
{
	pthread_mutex_lock(&link->lock);
	frame_releases(link);
	send_all(link, now_ms() + FAREWELL_MS);
	pthread_mutex_unlock(&link->lock);

	/* A child that is being forked this moment would keep it open. */
	shutdown(link->fd, SHUT_RDWR);
	close(link->fd);
	frame_reader_deinit(&link->reader);
	frame_writer_deinit(&link->writer);
	free(link->deletes.ids);
	free(link->unmaps.ids);
	free(link->recalls.ids);
	pthread_cond_destroy(&link->progress);
	pthread_mutex_destroy(&link->lock);
}

/* Sends a one-way request with one end of a new socket, if there can be one. Returns the other. */
static int send_socket(struct link *link, const Tcopy__Request *request)
{
	int ends[2] = { FRAME_NO_FD, FRAME_NO_FD };
	struct error error;

	if (is_broken(link))
		return -1;

	socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
	if (frame_writer_add(&link->writer, &request->base, ends[1], &error) == 0)
		send_all(link, now_ms() + FAREWELL_MS);
	return ends[0];
}

void link_before_fork(struct link *link)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Clone clone = TCOPY__CLONE__INIT;

	WIRE_SET_REQUEST(&request, CLONE, clone, &clone);
	pthread_mutex_lock(&link->lock);
	frame_releases(link);
	link->child_fd = send_socket(link, &request);
}

void link_after_fork_in_parent(struct link *link)
{
	if (link->child_fd >= 0)
		close(link->child_fd);
	pthread_mutex_unlock(&link->lock);
}

void link_after_fork_in_child(struct link *link)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Claim claim = TCOPY__CLAIM__INIT;
	struct exchange *exchange;
	struct error error;
	int witness;

	while ((exchange = table_first(&link->exchanges))) {
		table_remove(&link->exchanges, &exchange->link);
		exchange->pending = false;
		exchange->inherited = true;
	}
	frame_reader_deinit(&link->reader);
	frame_writer_deinit(&link->writer);
	pthread_cond_init(&link->progress, NULL);
	link->reader.takes_fds = true;
	link->has_reader = false;
	close(link->fd);
	link->fd = link->child_fd;
	if (link->fd < 0) {
		error_set(&error, ERROR_LIMIT,
		          "there was no descriptor free for this child at fork");
		link_break(link, &error);
	}

	WIRE_SET_REQUEST(&request, CLAIM, claim, &claim);
	witness = send_socket(link, &request);
	if (witness >= 0)
		close(witness);
	pthread_mutex_unlock(&link->lock);
}
