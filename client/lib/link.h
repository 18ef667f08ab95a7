/*
 * The socket to the daemon, for any number of threads. There is no reader thread: one of the
 * threads that wait reads for all, so a lone caller pays for no extra wake-up. The lock is never
 * held while waiting.
 *
 * When the link breaks, the requests in flight are lost, and the next one connects again. Every
 * wait obeys the thread's patience. A request that its caller gives up on still runs, so it is
 * remembered as abandoned, and whatever its reply brings is given back.
 */
#pragma once

#include <pthread.h>

#include "proto/address.h"
#include "proto/arena.h"
#include "proto/frame.h"
#include "proto/wire.h"
#include "src/base/patience.h"
#include "src/base/spin.h"
#include "src/base/table.h"
#include "src/device/cuda/probe.h"

struct id_list {
	uint64_t *ids;
	size_t count, capacity;
};

/* What the daemon has said of itself. */
struct welcome {
	struct device_id gpus[CUDA_MAX_DEVICES];
	size_t n_gpus;
	struct error no_gpu; /* why, if it has none */
};

struct link {
	struct address address;
	int fd;
	int child_fd; /* during a fork, the child's connection */
	/* If set, these are called with no lock held. The first may refuse the request. */
	int (*before_request)(struct error *error);
	void (*on_abandoned)(struct link *link); /* someone should poll until that is answered */

	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t progress;
	struct frame_reader reader;
	struct frame_writer writer;
	bool has_reader;
	struct spin spin; /* the reader's, which uses it without the lock */
	unsigned n_pollers;
	bool is_broken;
	struct error failure;   /* why it broke last */
	int64_t welcome_due_ms; /* NO_DEADLINE once it has come */
	struct welcome welcome;
	uint64_t first_handle; /* of the daemon's */
	uint64_t last_id;
	uint64_t n_connections; /* that it has made */
	struct table exchanges;
	struct id_list parks, deletes, unmaps; /* to be sent */
	struct id_list abandoned;              /* requests */
	struct id_list recalls;                /* received */
};

/* A request and its reply. Zero it first, and pass it to exchange_deinit() whatever happens. */
struct exchange {
	struct table_link link;
	uint64_t id;
	uint64_t connection; /* if the caller sets it, the request is for that one alone */
	enum {
		EXCHANGE_IDLE,
		EXCHANGE_PENDING,
		EXCHANGE_LOST,
		EXCHANGE_INHERITED
	} state;
	const Tcopy__Reply *reply;
	uint64_t answered_on; /* the connection that brought it */
	struct arena arena;
	int fd; /* as in struct frame */
};

/* @path is NULL for the default. A link that failed needs no deinit. */
int link_init(struct link *link, const char *path, struct error *error);
int link_await_welcome(struct link *link, struct error *error);
/* The number of its connection, which is never used again. 0 if that is known to have ended. */
uint64_t link_connection(struct link *link);
void link_get_welcome(struct link *link, struct welcome *welcome);
/* Fails for a handle that is known to be an earlier daemon's. */
int link_check_handle(struct link *link, uint64_t handle, struct error *error);
/* Sends what is queued, and closes. */
void link_deinit(struct link *link);

/* The three steps of pthread_atfork(). The first leaves the link locked. */
void link_before_fork(struct link *link);
void link_after_fork_in_parent(struct link *link);
void link_after_fork_in_child(struct link *link);

static inline int link_refuse_inherited(struct error *error)
{
	return error_set(
		error, ERROR_UNSUPPORTED,
		"that work was started before fork, so only the parent learns how it ends");
}

/* Sends the queued deletes and unmaps, and then @request. */
int link_start(struct link *link, Tcopy__Request *request, struct exchange *exchange,
               struct error *error);
/*
 * Fails if the reply is an error, or not of the @expected kind. It waits at least @min_ms, as
 * waiting_begin() does, and after a time-out or a cancellation it can be called again.
 */
int link_wait(struct link *link, struct exchange *exchange, Tcopy__Reply__KindCase expected,
              int64_t min_ms, struct error *error);
/* The same, but it fails only if the caller gives up, however the request has ended. */
int link_await_end(struct link *link, const struct exchange *exchange, int64_t min_ms,
                   struct error *error);
/* As link_wait(), for an answer that is due at once. If the caller gives up, the request is
 * abandoned. */
int link_collect(struct link *link, struct exchange *exchange, Tcopy__Reply__KindCase expected,
                 struct error *error);
/* Sends a one-way request, if the connection is still there. */
void link_post(struct link *link, const Tcopy__Request *request);
/* Sends a request that nobody will wait for. */
void link_tell(struct link *link, Tcopy__Request *request, uint64_t connection);
/* Waits until the abandoned requests have run, so that nothing overtakes them. */
int link_await_abandoned(struct link *link, struct error *error);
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

/* These never block, and send nothing yet. */
void link_queue_park(struct link *link, uint64_t handle);
void link_queue_delete(struct link *link, uint64_t handle);
void link_queue_unmap(struct link *link, uint64_t segment);

/* Sends and receives what it can without blocking. Returns whether to poll again soon. */
bool link_poll(struct link *link);
/* A segment that the daemon wants back, or 0. */
uint64_t link_take_recall(struct link *link);
