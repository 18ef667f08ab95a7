/*
 * A request that is being answered. Its handler decodes it, calls the store, and encodes the reply.
 * A handler that fails just returns the error. One that succeeds has replied, or will.
 */
#pragma once

#include "daemon/connection/connection.h"
#include "daemon/persist/channel_record.h"
#include "daemon/requests/counters.h"
#include "daemon/tiers/tiers.h"

/* What handlers can reach, beyond their own connection. */
struct daemon {
	struct connections connections;
	struct store store;
	struct devices devices;
	struct tiers tiers;
	struct recovery recovery;
	struct channel_recovery channel_recovery;
	struct counters counters;
	/*
	 * Starts to end the daemon, if @user may. Gives a pipe that ends once the socket is free.
	 */
	int (*stop)(struct daemon *daemon, const struct credentials *user, int *pipe_fd,
	            struct error *error);
};

/* A copy of it is good for as long as the session is held. */
struct call {
	struct daemon *daemon;
	struct connection *connection;
	struct session *session;
	uint64_t id;
	unsigned kind;
	int64_t start_ns; /* 0 if no request stands behind it */
};

/* Takes @fd. */
void call_reply_with_fd(const struct call *call, Tcopy__Reply *reply, int fd);
void call_reply(const struct call *call, Tcopy__Reply *reply);
/* Replies with success and nothing more. */
void call_succeed(const struct call *call);
void call_fail(const struct call *call, const struct error *error);
/* The same. A lack of memory on @device, which may be NULL, names who holds it. */
void call_fail_on(const struct call *call, const struct device *device, const struct error *error);

/* A call that waits, while its connection takes no other request. */
struct paused_call {
	struct waiter waiter;
	struct call call;
	/* Replies to a success. If it is NULL, the request is dispatched again. */
	void (*reply)(const struct paused_call *paused);
	uint64_t count; /* these two are for the work to fill in */
	void *result;
};

/* Its waiter must be done once, and that frees it. NULL if there is no memory. */
struct paused_call *call_pause(const struct call *call,
                               void (*reply)(const struct paused_call *paused),
                               struct error *error);
/* Returns 0 if the bundle is sealed, and 1 if the request will be dispatched again once it is. */
int call_seal(const struct call *call, struct bundle *bundle, struct error *error);

/* Where the caller's new memory goes, and whose it is. */
int call_place(const struct call *call, ProtobufCBinaryData device, uint32_t mode,
               struct served_device **servedp, struct ownership *ownership, struct error *error);
