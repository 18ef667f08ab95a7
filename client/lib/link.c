#include "client/lib/link.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/lib/dial.h"
#include "client/lib/link_private.h"
#include "src/base/thread.h"

/* A daemon answers only once it has started the driver and restored its names. */
#define WELCOME_TIMEOUT_MS 60000
/* What a daemon gets for each answer, however short the caller's time-out. */
#define ANSWER_MS 500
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

static bool id_list_remove(struct id_list *list, uint64_t id)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->ids[i] == id) {
			list->ids[i] = list->ids[--list->count];
			return true;
		}
	}
	return false;
}

void link_end_exchanges(struct link *link, int state)
{
	struct exchange *exchange;

	link->abandoned.count = 0;
	while ((exchange = table_first(&link->exchanges))) {
		table_remove(&link->exchanges, &exchange->link);
		exchange->state = state;
	}
}

/* A daemon that sends a new client away has given a reason of its own. */
void link_break(struct link *link, const struct error *cause)
{
	bool is_refusal = link->welcome_due_ms != NO_DEADLINE && cause->code != ERROR_DISCONNECTED;

	if (link->is_broken)
		return;

	link->is_broken = true;
	error_set(&link->failure, is_refusal ? cause->code : ERROR_DISCONNECTED,
	          "%s the daemon at %s: %s", is_refusal ? "cannot connect to" : "lost",
	          text_quote(link->address.socket.sun_path).chars, cause->message);
	link_end_exchanges(link, EXCHANGE_LOST);
	shutdown(link->fd, SHUT_RDWR);
	pthread_cond_broadcast(&link->progress);
}

static int read_welcome(struct link *link, const Tcopy__Welcome *message, struct error *error)
{
	struct welcome *welcome = &link->welcome;

	if (message->version != PROTOCOL_VERSION)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "it speaks protocol version %u, and this library %d: upgrade "
		                 "tcopyd, and restart it",
		                 message->version, PROTOCOL_VERSION);

	welcome->n_gpus = MIN(message->n_gpus, ARRAY_SIZE(welcome->gpus));
	for (size_t i = 0; i < welcome->n_gpus; i++)
		if (wire_to_device_id(message->gpus[i], &welcome->gpus[i], error) < 0)
			return -1;
	error_set(&welcome->no_gpu, ERROR_NOT_FOUND, "the daemon has no GPU: %.*s",
	          (int)message->no_gpu_reason.len, wire_chars(message->no_gpu_reason));
	link->first_handle = message->first_handle;
	link->welcome_due_ms = NO_DEADLINE;
	return 0;
}

static void exchange_clear(struct exchange *exchange)
{
	if (exchange->reply && exchange->fd >= 0)
		close(exchange->fd);
	arena_deinit(&exchange->arena);
	*exchange = (struct exchange){ 0 };
}

static void revoke_token(struct link *link, const Tcopy__Token *token)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Revoke message = TCOPY__REVOKE__INIT;
	struct error it_will_expire;

	message.token = token->text;
	request.id = ++link->last_id;
	WIRE_SET_REQUEST(&request, REVOKE, revoke, &message);
	frame_writer_add(&link->writer, &request.base, FRAME_NO_FD, &it_will_expire);
}

/* Nobody will ever use what the reply to an abandoned request brings. */
static void give_back(struct link *link, const Tcopy__Reply *reply)
{
	switch (reply->kind_case) {
	case TCOPY__REPLY__KIND_TENSOR:
		id_list_add(&link->deletes, reply->tensor->handle);
		break;
	case TCOPY__REPLY__KIND_TENSORS:
		for (size_t i = 0; i < reply->tensors->n_tensors; i++)
			id_list_add(&link->deletes, reply->tensors->tensors[i]->handle);
		break;
	case TCOPY__REPLY__KIND_BUNDLE:
		id_list_add(&link->deletes, reply->bundle->handle);
		for (size_t i = 0; i < reply->bundle->n_entries; i++)
			if (reply->bundle->entries[i]->tensor)
				id_list_add(&link->deletes,
				            reply->bundle->entries[i]->tensor->handle);
		break;
	case TCOPY__REPLY__KIND_EXPORTED:
		id_list_add(&link->unmaps, reply->exported->segment);
		break;
	case TCOPY__REPLY__KIND_TOKEN:
		revoke_token(link, reply->token);
		break;
	default:
		break;
	}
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
	} else if (id_list_remove(&link->abandoned, reply->id)) {
		give_back(link, reply);
		pthread_cond_broadcast(&link->progress);
	} else if (reply->kind_case == TCOPY__REPLY__KIND_RECALL) {
		id_list_add(&link->recalls, reply->recall->segment);
	} else if (reply->kind_case == TCOPY__REPLY__KIND_WELCOME) {
		return read_welcome(link, reply->welcome, error);
	} else if (reply->kind_case == TCOPY__REPLY__KIND_ERROR &&
	           (reply->id == 0 || link->welcome_due_ms != NO_DEADLINE)) {
		return wire_to_error(reply->error, error);
	}
	return 0;
}

static int take_frame(struct link *link, const struct frame *frame, struct error *error)
{
	struct exchange arrival = { .answered_on = link->n_connections, .fd = frame->fd };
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

/* What the daemon said before it hung up still counts, and may say why. */
static void send_queued(struct link *link)
{
	struct error error;

	if (link->is_broken || frame_writer_flush(&link->writer, link->fd, &error) == 0)
		return;

	while (!link->is_broken && receive(link))
		;
	link_break(link, &error);
}

static void spin_and_poll(struct spin *spin, struct pollfd *target, int wait_ms)
{
	if (spin && wait_ms > 0 && spin_is_worthwhile(spin)) {
		int64_t end_ns = now_ns() + SPIN_NS;

		if (poll(target, 1, 0) != 0)
			return;
		while (now_ns() < end_ns) {
			if (poll(target, 1, 0) != 0) {
				spin_record(spin, now_ns() < end_ns);
				return;
			}
		}
		spin_record(spin, false);
	}
	poll(target, 1, wait_ms);
}

/* Waits until something may have changed. Returns false once the deadline has passed. */
static bool wait_for_progress(struct link *link, int64_t deadline_ms)
{
	int64_t wake_ms = MIN(deadline_ms, link->welcome_due_ms);
	int64_t wait_ms = wake_ms == NO_DEADLINE ? INT32_MAX : wake_ms - now_ms();
	struct pollfd target = { link->fd, link->writer.n_bytes > 0 ? POLLOUT : 0, 0 };
	bool reads = !link->has_reader;

	if (!reads && !target.events) {
		thread_wait_until(&link->progress, &link->lock, deadline_ms);
		return wait_ms > 0 || wake_ms < deadline_ms;
	}

	link->has_reader = true;
	link->n_pollers++;
	target.events |= reads ? POLLIN : 0;
	pthread_mutex_unlock(&link->lock);
	spin_and_poll(reads ? &link->spin : NULL, &target,
	              (int)MAX(MIN(wait_ms, reads ? INT32_MAX : SENDER_POLL_MS), 0));
	pthread_mutex_lock(&link->lock);
	link->n_pollers--;

	if (reads)
		link->has_reader = false;
	if (reads || link->is_broken)
		pthread_cond_broadcast(&link->progress);
	if (reads && !link->is_broken)
		receive(link);
	send_queued(link);
	if (link->welcome_due_ms != NO_DEADLINE && now_ms() >= link->welcome_due_ms)
		link_break(link, &(struct error){ ERROR_DISCONNECTED,
		                                  "it has not answered for a minute" });
	return wait_ms > 0 || wake_ms < deadline_ms;
}

void link_send_all(struct link *link, int64_t deadline_ms)
{
	send_queued(link);
	while (link->writer.n_bytes > 0 && !link->is_broken && wait_for_progress(link, deadline_ms))
		;
}

/* As wait_for_progress(), but fails once the thread's patience has run out. */
static int wait_patiently(struct link *link, struct waiting *waiting, struct error *error)
{
	int r;

	wait_for_progress(link, waiting->wake_ms);
	if (waiting->wake_ms == NO_DEADLINE || now_ms() < waiting->wake_ms)
		return 0;

	pthread_mutex_unlock(&link->lock);
	r = waiting_go_on(waiting, error);
	pthread_mutex_lock(&link->lock);
	if (r < 0 && error->code == ERROR_TIMEOUT)
		error_set(error, ERROR_TIMEOUT, "the daemon at %s has not answered in time",
		          text_quote(link->address.socket.sun_path).chars);
	return r;
}

/* What is not sent when the patience ends stays queued. */
static int send_patiently(struct link *link, struct error *error)
{
	struct waiting waiting = { 0 };

	if (link->writer.n_bytes > 0)
		waiting = waiting_begin(ANSWER_MS);
	while (link->writer.n_bytes > 0 && !link->is_broken)
		if (wait_patiently(link, &waiting, error) < 0)
			return -1;
	return 0;
}

/* Turns a list into one-way requests. @count and @ids are the fields of @request that
 * take it. */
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

void link_frame_releases(struct link *link)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Delete delete = TCOPY__DELETE__INIT;
	Tcopy__Unmap unmap = TCOPY__UNMAP__INIT;
	Tcopy__Park park = TCOPY__PARK__INIT;

	WIRE_SET_REQUEST(&request, UNMAP, unmap, &unmap);
	frame_ids(link, &link->unmaps, &request, &unmap.n_segments, &unmap.segments);
	WIRE_SET_REQUEST(&request, DELETE, delete_, &delete);
	frame_ids(link, &link->deletes, &request, &delete.n_handles, &delete.handles);
	WIRE_SET_REQUEST(&request, PARK, park, &park);
	frame_ids(link, &link->parks, &request, &park.n_handles, &park.handles);
}

void link_reset_streams(struct link *link)
{
	frame_reader_deinit(&link->reader);
	frame_writer_deinit(&link->writer);
	link->reader.takes_fds = true;
}

/* Requests may follow the Hello at once. */
static int connect_locked(struct link *link, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Hello hello = TCOPY__HELLO__INIT;

	if (link->fd >= 0)
		close(link->fd);
	link_reset_streams(link);
	link->parks.count = link->deletes.count = link->unmaps.count = 0;
	link->fd = dial(&link->address, error);
	if (link->fd < 0)
		return -1;

	link->address.origin = ADDRESS_CHOSEN;
	hello.version = PROTOCOL_VERSION;
	hello.command = wire_from_string(program_invocation_short_name);
	request.id = ++link->last_id;
	WIRE_SET_REQUEST(&request, HELLO, hello, &hello);
	if (frame_writer_add(&link->writer, &request.base, FRAME_NO_FD, error) < 0)
		return -1;
	link->is_broken = false;
	link->n_connections++;
	link->welcome_due_ms = now_ms() + WELCOME_TIMEOUT_MS;
	return 0;
}

/* A thread that is still in poll() would go on watching the old socket. */
static int mend(struct link *link, struct error *error)
{
	while (link->is_broken && link->n_pollers > 0)
		pthread_cond_wait(&link->progress, &link->lock);
	if (!link->is_broken || connect_locked(link, error) == 0)
		return 0;

	error->code = ERROR_DISCONNECTED;
	return error_prefix(error, "%s; and now", link->failure.message);
}

static int expect_locked(struct link *link, struct exchange *exchange, struct error *error)
{
	if (exchange->connection &&
	    (link->is_broken || exchange->connection != link->n_connections)) {
		*error = link->failure;
		return -1;
	}
	if (mend(link, error) < 0)
		return -1;

	exchange->id = ++link->last_id;
	if (table_add(&link->exchanges, &exchange->link, &exchange->id, sizeof(exchange->id),
	              error) < 0)
		return -1;
	exchange->state = EXCHANGE_PENDING;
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

bool link_has_answered(struct link *link, const struct exchange *exchange)
{
	bool answered;

	pthread_mutex_lock(&link->lock);
	answered = exchange->state != EXCHANGE_PENDING;
	pthread_mutex_unlock(&link->lock);
	return answered;
}

static int start_locked(struct link *link, Tcopy__Request *request, struct exchange *exchange,
                        struct error *error)
{
	if (expect_locked(link, exchange, error) < 0)
		return -1;

	request->id = exchange->id;
	link_frame_releases(link);
	if (frame_writer_add(&link->writer, &request->base, FRAME_NO_FD, error) < 0)
		return -1;
	send_queued(link);
	return 0;
}

/* Without the lock. */
static void abandon(struct link *link, struct exchange *exchange)
{
	pthread_mutex_lock(&link->lock);
	if (exchange->state == EXCHANGE_PENDING && !exchange->reply) {
		table_remove(&link->exchanges, &exchange->link);
		exchange->state = EXCHANGE_IDLE;
		id_list_add(&link->abandoned, exchange->id);
	} else if (exchange->reply) {
		give_back(link, exchange->reply);
	}
	pthread_mutex_unlock(&link->lock);
	if (link->on_abandoned)
		link->on_abandoned(link);
}

int link_start(struct link *link, Tcopy__Request *request, struct exchange *exchange,
               struct error *error)
{
	bool gave_up = false;
	int r;

	if (link->before_request && link->before_request(error) < 0)
		return -1;

	pthread_mutex_lock(&link->lock);
	r = start_locked(link, request, exchange, error);
	/* This is how an idle client learns of a restart. No daemon has seen the request. */
	if (r == 0 && link->is_broken && link->writer.n_bytes > 0)
		r = start_locked(link, request, exchange, error);
	if (r == 0)
		gave_up = send_patiently(link, error) < 0;
	pthread_mutex_unlock(&link->lock);

	if (gave_up)
		abandon(link, exchange);
	return gave_up ? -1 : r;
}

void link_post(struct link *link, const Tcopy__Request *request)
{
	struct error ignored;
	bool is_unsent;

	pthread_mutex_lock(&link->lock);
	if (!link->is_broken &&
	    frame_writer_add(&link->writer, &request->base, FRAME_NO_FD, &ignored) == 0)
		send_queued(link);
	is_unsent = link->writer.n_bytes > 0;
	pthread_mutex_unlock(&link->lock);
	if (is_unsent && link->on_abandoned)
		link->on_abandoned(link);
}

void link_tell(struct link *link, Tcopy__Request *request, uint64_t connection)
{
	struct exchange exchange = { .connection = connection };
	struct error ignored;
	int r;

	pthread_mutex_lock(&link->lock);
	r = start_locked(link, request, &exchange, &ignored);
	pthread_mutex_unlock(&link->lock);
	if (r == 0)
		abandon(link, &exchange);
	exchange_deinit(link, &exchange);
}

int link_await_abandoned(struct link *link, struct error *error)
{
	struct waiting waiting = { 0 };
	int r = 0;

	pthread_mutex_lock(&link->lock);
	if (link->abandoned.count > 0)
		waiting = waiting_begin(ANSWER_MS);
	while (r == 0 && link->abandoned.count > 0)
		r = wait_patiently(link, &waiting, error);
	pthread_mutex_unlock(&link->lock);
	return r;
}

int link_await_end(struct link *link, const struct exchange *exchange, int64_t min_ms,
                   struct error *error)
{
	struct waiting waiting = waiting_begin(min_ms);
	int r = 0;

	pthread_mutex_lock(&link->lock);
	while (r == 0 && exchange->state == EXCHANGE_PENDING)
		r = wait_patiently(link, &waiting, error);
	if (r < 0 && error->code == ERROR_TIMEOUT && exchange->state != EXCHANGE_PENDING)
		r = 0;
	if (r == 0 && exchange->state == EXCHANGE_INHERITED)
		link_refuse_inherited(error);
	else if (r == 0 && exchange->state == EXCHANGE_LOST)
		*error = link->failure;
	pthread_mutex_unlock(&link->lock);
	return r;
}

static int check_reply(const Tcopy__Reply *reply, Tcopy__Reply__KindCase expected,
                       struct error *error)
{
	if (!reply)
		return -1;
	if (reply->kind_case == TCOPY__REPLY__KIND_ERROR)
		return wire_to_error(reply->error, error);
	if (reply->kind_case != expected)
		return error_set(error, ERROR_SYSTEM, "the daemon sent a reply of kind %d, not %d",
		                 reply->kind_case, expected);
	return 0;
}

int link_wait(struct link *link, struct exchange *exchange, Tcopy__Reply__KindCase expected,
              int64_t min_ms, struct error *error)
{
	if (link_await_end(link, exchange, min_ms, error) < 0)
		return -1;
	return check_reply(exchange->reply, expected, error);
}

int link_collect(struct link *link, struct exchange *exchange, Tcopy__Reply__KindCase expected,
                 struct error *error)
{
	if (link_await_end(link, exchange, ANSWER_MS, error) < 0) {
		abandon(link, exchange);
		return -1;
	}
	return check_reply(exchange->reply, expected, error);
}

int link_call(struct link *link, Tcopy__Request *request, Tcopy__Reply__KindCase expected,
              struct exchange *exchange, struct error *error)
{
	if (link_start(link, request, exchange, error) < 0)
		return -1;
	return link_collect(link, exchange, expected, error);
}

int link_finish(struct link *link, struct exchange *exchange, int started, struct error *error)
{
	int r = started < 0 ? -1 : link_collect(link, exchange, TCOPY__REPLY__KIND__NOT_SET, error);

	exchange_deinit(link, exchange);
	return r;
}

int link_command(struct link *link, Tcopy__Request *request, struct error *error)
{
	struct exchange exchange = { 0 };

	return link_finish(link, &exchange, link_start(link, request, &exchange, error), error);
}

void exchange_deinit(struct link *link, struct exchange *exchange)
{
	pthread_mutex_lock(&link->lock);
	if (exchange->state == EXCHANGE_PENDING)
		table_remove(&link->exchanges, &exchange->link);
	pthread_mutex_unlock(&link->lock);
	exchange_clear(exchange);
}

static void queue_id(struct link *link, struct id_list *list, uint64_t id)
{
	pthread_mutex_lock(&link->lock);
	if (!link->is_broken)
		id_list_add(list, id);
	pthread_mutex_unlock(&link->lock);
}

void link_queue_park(struct link *link, uint64_t handle)
{
	queue_id(link, &link->parks, handle);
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
	bool has_work;

	pthread_mutex_lock(&link->lock);
	if (!link->is_broken) {
		link_frame_releases(link);
		send_queued(link);
	}
	while (!link->has_reader && !link->is_broken && receive(link))
		;
	has_work = !link->is_broken && (link->writer.n_bytes > 0 || link->abandoned.count > 0 ||
	                                link->deletes.count > 0 || link->unmaps.count > 0);
	pthread_mutex_unlock(&link->lock);
	return has_work;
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

int link_init(struct link *link, const char *path, struct error *error)
{
	*link = (struct link){ .fd = -1 };
	if (address_choose(path, &link->address, error) < 0 || connect_locked(link, error) < 0) {
		if (link->fd >= 0)
			close(link->fd);
		return -1;
	}

	address_make_absolute(&link->address);
	pthread_mutex_init(&link->lock, NULL);
	pthread_cond_init(&link->progress, NULL);
	return 0;
}

int link_await_welcome(struct link *link, struct error *error)
{
	struct waiting waiting = waiting_begin(ANSWER_MS);
	int r = 0;

	pthread_mutex_lock(&link->lock);
	send_queued(link);
	while (r == 0 && link->welcome_due_ms != NO_DEADLINE && !link->is_broken)
		r = wait_patiently(link, &waiting, error);
	if (r == 0 && link->welcome_due_ms != NO_DEADLINE) {
		*error = link->failure;
		r = -1;
	}
	pthread_mutex_unlock(&link->lock);
	return r;
}

uint64_t link_connection(struct link *link)
{
	uint64_t number;

	pthread_mutex_lock(&link->lock);
	number = link->is_broken ? 0 : link->n_connections;
	pthread_mutex_unlock(&link->lock);
	return number;
}

void link_get_welcome(struct link *link, struct welcome *welcome)
{
	pthread_mutex_lock(&link->lock);
	*welcome = link->welcome;
	pthread_mutex_unlock(&link->lock);
}

int link_check_handle(struct link *link, uint64_t handle, struct error *error)
{
	bool is_stale;

	pthread_mutex_lock(&link->lock);
	is_stale = link->is_broken || link->welcome_due_ms != NO_DEADLINE ||
	           handle < link->first_handle;
	pthread_mutex_unlock(&link->lock);
	return is_stale ? error_set(error, ERROR_DISCONNECTED,
	                            "tensor %" PRIu64 " is from before the daemon ended or "
	                            "restarted, and can only be read",
	                            handle)
	                : 0;
}

void link_deinit(struct link *link)
{
	struct patience patience = { .deadline_ms = now_ms() + FAREWELL_MS };
	struct error ignored;

	patience_push(&patience);
	pthread_mutex_lock(&link->lock);
	link_frame_releases(link);
	send_queued(link);
	send_patiently(link, &ignored);
	pthread_mutex_unlock(&link->lock);
	patience_pop();

	/* A child that is being forked this moment would keep it open. */
	shutdown(link->fd, SHUT_RDWR);
	close(link->fd);
	frame_reader_deinit(&link->reader);
	frame_writer_deinit(&link->writer);
	free(link->abandoned.ids);
	free(link->parks.ids);
	free(link->deletes.ids);
	free(link->unmaps.ids);
	free(link->recalls.ids);
	pthread_cond_destroy(&link->progress);
	pthread_mutex_destroy(&link->lock);
}
