/*
 * The state of the socket to the daemon, which any number of threads share. When the link breaks,
 * the requests in flight are lost, and the next one connects again.
 */
#pragma once

#include <pthread.h>

#include "client/link/alarm.h"
#include "client/link/id_list.h"
#include "client/link/welcome.h"
#include "proto/address.h"
#include "proto/arena.h"
#include "proto/frame.h"
#include "proto/wire.h"
#include "src/base/patience.h"
#include "src/base/spin.h"
#include "src/base/table.h"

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
	struct spin spin;     /* the reader's, which uses it without the lock */
	int64_t looked_at_ns; /* by link_is_calm() */
	unsigned n_pollers;
	bool is_broken;
	struct error failure;   /* why it broke last */
	int64_t welcome_due_ms; /* NO_DEADLINE once it has come */
	struct welcome welcome;
	uint64_t first_handle; /* a lower one is from an earlier connection */
	uint32_t uid;          /* ours, as the daemon sees it */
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
	int fd;               /* as in struct frame */
	struct alarm *alarms; /* they ring when it is pending no more */
};

/* @path is NULL for the default. A link that failed needs no deinit. */
int link_init(struct link *link, const char *path, struct error *error);
/* The number of its connection, which is never used again. 0 if that is known to have ended. */
uint64_t link_connection(struct link *link);
uint64_t link_first_handle(struct link *link);
uint32_t link_uid(struct link *link);
void link_get_welcome(struct link *link, struct welcome *welcome);
/* Fails for a handle that the daemon gave out, and that is known to be an earlier one's. */
int link_check_handle(struct link *link, uint64_t handle, struct error *error);
void link_deinit(struct link *link);

/* For any list of alarms that its lock covers. */
void link_set_alarm(struct link *link, struct alarm *alarm, struct alarm **list);
void link_clear_alarm(struct link *link, struct alarm *alarm);
void link_ring_alarms(struct link *link, struct alarm **list);

/* Frees the reply, and zeroes the exchange. That must be in no link's table. */
void exchange_clear(struct exchange *exchange);

/* The rest need the link's lock. */

int link_read_welcome(struct link *link, const Tcopy__Welcome *message, struct error *error);
void link_break(struct link *link, const struct error *cause);
/* Connects again, if the link is broken. */
int link_mend(struct link *link, struct error *error);
/* Gives every pending exchange this final @state. */
void link_end_exchanges(struct link *link, int state);
/* Drops what is half read or not yet sent. */
void link_reset_streams(struct link *link);
