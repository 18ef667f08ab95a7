#include "client/link/traffic.h"

#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include "client/link/releases.h"
#include "src/base/thread.h"

/* How often a thread that waits to send looks whether the reading has fallen to it. */
#define SENDER_POLL_MS 10
/* A daemon that reads nothing for this long learns the rest from the closed socket. */
#define FAREWELL_MS 1000
/* A look at the socket holds this long: no news of a daemon's end travels faster. */
#define LOOK_NS 5000

/* Hands a reply, with its arena and descriptor, to whoever waits for it. */
static int deliver(struct link *link, struct exchange *arrival, struct error *error)
{
	const Tcopy__Reply *reply = arrival->reply;
	struct exchange *exchange = table_find(&link->exchanges, &reply->id, sizeof(reply->id));

	if (exchange) {
		table_remove(&link->exchanges, &exchange->link);
		alarms_ring(&exchange->alarms);
		*exchange = *arrival;
		*arrival = (struct exchange){ 0 };
		pthread_cond_broadcast(&link->progress);
	} else if (id_list_remove(&link->abandoned, reply->id)) {
		link_give_back(link, reply);
		pthread_cond_broadcast(&link->progress);
	} else if (reply->kind_case == TCOPY__REPLY__KIND_RECALL) {
		id_list_add(&link->recalls, reply->recall->segment);
	} else if (reply->kind_case == TCOPY__REPLY__KIND_WELCOME) {
		return link_read_welcome(link, reply->welcome, error);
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
void link_send_queued(struct link *link)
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
			/* The daemon may be waiting for this core. */
			sched_yield();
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
	link_send_queued(link);
	if (link->welcome_due_ms != NO_DEADLINE && now_ms() >= link->welcome_due_ms)
		link_break(link, &(struct error){ ERROR_DISCONNECTED,
		                                  "it has not answered for a minute" });
	return wait_ms > 0 || wake_ms < deadline_ms;
}

void link_send_all(struct link *link, int64_t deadline_ms)
{
	link_send_queued(link);
	while (link->writer.n_bytes > 0 && !link->is_broken && wait_for_progress(link, deadline_ms))
		;
}

int link_refuse_silence(const struct link *link, struct error *error)
{
	return error_set(error, ERROR_TIMEOUT, "the daemon at %s has not answered in time",
	                 text_quote(link->address.socket.sun_path).chars);
}

int link_wait_patiently(struct link *link, struct waiting *waiting, struct error *error)
{
	int r;

	wait_for_progress(link, waiting->wake_ms);
	if (waiting->wake_ms == NO_DEADLINE || now_ms() < waiting->wake_ms)
		return 0;

	pthread_mutex_unlock(&link->lock);
	r = waiting_go_on(waiting, error);
	pthread_mutex_lock(&link->lock);
	if (r < 0 && error->code == ERROR_TIMEOUT)
		link_refuse_silence(link, error);
	return r;
}

int link_send_patiently(struct link *link, struct error *error)
{
	struct waiting waiting = { 0 };

	if (link->writer.n_bytes > 0)
		waiting = waiting_begin(LINK_ANSWER_MS);
	while (link->writer.n_bytes > 0 && !link->is_broken)
		if (link_wait_patiently(link, &waiting, error) < 0)
			return -1;
	return 0;
}

bool link_poll(struct link *link)
{
	bool has_work;

	pthread_mutex_lock(&link->lock);
	if (!link->is_broken) {
		link_frame_releases(link);
		link_send_queued(link);
	}
	while (!link->has_reader && !link->is_broken && receive(link))
		;
	has_work = !link->is_broken && (link->writer.n_bytes > 0 || link->abandoned.count > 0 ||
	                                link->deletes.count > 0 || link->unmaps.count > 0);
	pthread_mutex_unlock(&link->lock);
	return has_work;
}

bool link_is_calm(struct link *link, uint64_t handle)
{
	int64_t time_ns = now_ns();
	bool is_calm;

	pthread_mutex_lock(&link->lock);
	if (time_ns - link->looked_at_ns > LOOK_NS) {
		while (!link->has_reader && !link->is_broken && receive(link))
			;
		link->looked_at_ns = time_ns;
	}
	is_calm = !link->is_broken && link->welcome_due_ms == NO_DEADLINE &&
	          handle >= link->first_handle && link->abandoned.count == 0;
	pthread_mutex_unlock(&link->lock);
	return is_calm;
}

int link_await_welcome(struct link *link, struct error *error)
{
	struct waiting waiting = waiting_begin(LINK_ANSWER_MS);
	int r = 0;

	pthread_mutex_lock(&link->lock);
	link_send_queued(link);
	while (r == 0 && link->welcome_due_ms != NO_DEADLINE && !link->is_broken)
		r = link_wait_patiently(link, &waiting, error);
	if (r == 0 && link->welcome_due_ms != NO_DEADLINE) {
		*error = link->failure;
		r = -1;
	}
	pthread_mutex_unlock(&link->lock);
	return r;
}

void link_say_farewell(struct link *link)
{
	struct patience patience = { .deadline_ms = now_ms() + FAREWELL_MS };
	struct error ignored;

	patience_push(&patience);
	pthread_mutex_lock(&link->lock);
	link_frame_releases(link);
	link_send_queued(link);
	link_send_patiently(link, &ignored);
	pthread_mutex_unlock(&link->lock);
	patience_pop();
}
