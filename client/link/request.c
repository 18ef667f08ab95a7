#include "client/link/request.h"

#include "client/link/releases.h"
#include "client/link/traffic.h"

static int expect_locked(struct link *link, struct exchange *exchange, struct error *error)
{
	if (exchange->connection &&
	    (link->is_broken || exchange->connection != link->n_connections)) {
		*error = link->failure;
		return -1;
	}
	if (link_mend(link, error) < 0)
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
	link_send_queued(link);
	return 0;
}

static int start_on_live_daemon_locked(struct link *link, Tcopy__Request *request,
                                       struct exchange *exchange, struct error *error)
{
	int r = start_locked(link, request, exchange, error);

	/* This is how an idle client learns of a restart. No daemon has seen the request. */
	if (r == 0 && link->is_broken && link->writer.n_bytes > 0)
		r = start_locked(link, request, exchange, error);
	return r;
}

void link_abandon(struct link *link, struct exchange *exchange)
{
	pthread_mutex_lock(&link->lock);
	if (exchange->state == EXCHANGE_PENDING && !exchange->reply) {
		table_remove(&link->exchanges, &exchange->link);
		exchange->state = EXCHANGE_IDLE;
		id_list_add(&link->abandoned, exchange->id);
	} else if (exchange->reply) {
		link_give_back(link, exchange->reply);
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
	r = start_on_live_daemon_locked(link, request, exchange, error);
	if (r == 0)
		gave_up = link_send_patiently(link, error) < 0;
	pthread_mutex_unlock(&link->lock);

	if (gave_up)
		link_abandon(link, exchange);
	return gave_up ? -1 : r;
}

int link_submit(struct link *link, Tcopy__Request *request, struct exchange *exchange,
                struct error *error)
{
	bool is_unsent;
	int r;

	pthread_mutex_lock(&link->lock);
	r = start_on_live_daemon_locked(link, request, exchange, error);
	is_unsent = link->writer.n_bytes > 0;
	pthread_mutex_unlock(&link->lock);
	if (r == 0 && is_unsent && link->on_abandoned)
		link->on_abandoned(link);
	return r;
}

void link_alarm_at_end(struct link *link, struct exchange *exchange, struct alarm *alarm)
{
	pthread_mutex_lock(&link->lock);
	if (exchange->state == EXCHANGE_PENDING)
		alarm_set(alarm, &exchange->alarms);
	else
		alarm->ring(alarm);
	pthread_mutex_unlock(&link->lock);
}

void link_post(struct link *link, const Tcopy__Request *request)
{
	struct error ignored;
	bool is_unsent;

	pthread_mutex_lock(&link->lock);
	if (!link->is_broken &&
	    frame_writer_add(&link->writer, &request->base, FRAME_NO_FD, &ignored) == 0)
		link_send_queued(link);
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
		link_abandon(link, &exchange);
	exchange_deinit(link, &exchange);
}

bool link_has_abandoned(struct link *link)
{
	bool has_some;

	pthread_mutex_lock(&link->lock);
	has_some = link->abandoned.count > 0;
	pthread_mutex_unlock(&link->lock);
	return has_some;
}

int link_await_abandoned(struct link *link, struct error *error)
{
	struct waiting waiting = { 0 };
	int r = 0;

	pthread_mutex_lock(&link->lock);
	if (link->abandoned.count > 0)
		waiting = waiting_begin(LINK_ANSWER_MS);
	while (r == 0 && link->abandoned.count > 0)
		r = link_wait_patiently(link, &waiting, error);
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
		r = link_wait_patiently(link, &waiting, error);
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
	if (link_await_end(link, exchange, LINK_ANSWER_MS, error) < 0) {
		link_abandon(link, exchange);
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
