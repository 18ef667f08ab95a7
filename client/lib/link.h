/*
 * The socket to the daemon, for any number of threads. There is no reader thread: one of the
 * threads that wait reads for all, so a lone caller pays for no extra wake-up. The lock is never
 * held while waiting.
 *
 * When the link breaks, the requests in flight are lost, and the next one connects again.
 */
#pragma once

#include <pthread.h>

#include "proto/address.h"
#include "proto/arena.h"
#include "proto/frame.h"
#include "proto/wire.h"
#include "src/base/spin.h"
#include "src/base/table.h"
#include "src/device/cuda/probe.h"

#define NO_DEADLINE INT64_MAX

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
	int child_fd;                 /* during a fork, the child's connection */
	void (*before_request)(void); /* if set, called with no lock held */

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
	struct table exchanges;
	struct id_list parks, deletes, unmaps; /* to be sent */
	struct id_list recalls;                /* received */
};

/* A request and its reply. Zero it first, and pass it to exchange_deinit() whatever happens. */
struct exchange {
	struct table_link link;
	uint64_t id;
	bool is_farewell; /* set by the caller: it is not worth a new connection */
	enum {
		EXCHANGE_IDLE,
		EXCHANGE_PENDING,
		EXCHANGE_LOST,
		EXCHANGE_INHERITED
	} state;
	const Tcopy__Reply *reply;
	struct arena arena;
	int fd; /* as in struct frame */
};

/* @path is NULL for the default. A link that failed needs no deinit. */
int link_init(struct link *link, const char *path, struct error *error);
/* Connects again if the daemon has gone. It does not wait for the new one. */
int link_refresh(struct link *link, struct error *error);
int link_await_welcome(struct link *link, int64_t deadline_ms, struct error *error);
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
/* Fails if the reply is an error, or not of the @expected kind. The deadline is by now_ms(). */
int link_wait(struct link *link, struct exchange *exchange, Tcopy__Reply__KindCase expected,
              int64_t deadline_ms, struct error *error);
/* Gives the exchange an id that the daemon will answer, with no request of its own. */
int link_expect(struct link *link, struct exchange *exchange, struct error *error);
/* Whether waiting for it would return at once. */
bool link_has_answered(struct link *link, const struct exchange *exchange);
/* Starts and waits. */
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

/* Sends and receives what it can without blocking. Returns whether anything is left to send. */
bool link_poll(struct link *link);
/* A segment that the daemon wants back, or 0. */
uint64_t link_take_recall(struct link *link);
