/*
 * Requests and their replies. Every wait obeys the thread's patience. A request that its caller
 * gives up on still runs, so it is remembered as abandoned, and whatever its reply brings is given
 * back.
 */
#pragma once

#include "client/link/link.h"

static inline int link_refuse_inherited(struct error *error)
{
	return error_set(
		error, ERROR_UNSUPPORTED,
		"that work was started before fork, so only the parent learns how it ends");
}

/* Sends the queued deletes and unmaps, and then @request. */
int link_start(struct link *link, Tcopy__Request *request, struct exchange *exchange,
               struct error *error);
/* The same, but it never waits: what the socket does not take now is sent later. */
int link_submit(struct link *link, Tcopy__Request *request, struct exchange *exchange,
                struct error *error);
/* Rings once the exchange has ended, which may be now. Clear it before exchange_deinit(). */
void link_alarm_at_end(struct link *link, struct exchange *exchange, struct alarm *alarm);
/* Gives back what its reply has brought, or will. It still needs exchange_deinit(). */
void link_abandon(struct link *link, struct exchange *exchange);
/*
 * Fails if the reply is an error, or not of the @expected kind. It waits at least @min_ms, as
 * waiting_begin() does, and after a time-out or a cancellation it can be called again.
 */
int link_wait(struct link *link, struct exchange *exchange, Tcopy__Reply__KindCase expected,
              int64_t min_ms, struct error *error);
/* The same, but it fails only if the caller gives up, however the request has ended. */
int link_await_end(struct link *link, const struct exchange *exchange, int64_t min_ms,
                   struct error *error);
/*
 * As link_wait(), for an answer that is due at once. If the caller gives up, the request is
 * abandoned.
 */
int link_collect(struct link *link, struct exchange *exchange, Tcopy__Reply__KindCase expected,
                 struct error *error);
/* Sends a one-way request, if the connection is still there. */
void link_post(struct link *link, const Tcopy__Request *request);
/* Sends a request that nobody will wait for. */
void link_tell(struct link *link, Tcopy__Request *request, uint64_t connection);
/* Waits until the abandoned requests have run, so that nothing overtakes them. */
int link_await_abandoned(struct link *link, struct error *error);
bool link_has_abandoned(struct link *link);
/* Gives the exchange an id that the daemon will answer, with no request of its own. */
int link_expect(struct link *link, struct exchange *exchange, struct error *error);
/* Whether waiting for it would return at once. */
bool link_has_answered(struct link *link, const struct exchange *exchange);
/* Starts and collects. */
int link_call(struct link *link, Tcopy__Request *request, Tcopy__Reply__KindCase expected,
              struct exchange *exchange, struct error *error);
/* The same, for a request whose success says nothing. */
int link_command(struct link *link, Tcopy__Request *request, struct error *error);
/* Waits for such a success, unless @started is a failure, and then ends the exchange. */
int link_finish(struct link *link, struct exchange *exchange, int started, struct error *error);
/* A reply that has not come yet will be dropped. */
void exchange_deinit(struct link *link, struct exchange *exchange);
