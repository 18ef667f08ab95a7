#include "daemon/connection/backlog.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utlist.h>

#define BYTES_PER_CONNECTION (4 * MIB)
#define BYTES_PER_USER (64 * MIB)
#define FDS_PER_CONNECTION 16
/* A user may have this part of the daemon's descriptor limit. */
#define FDS_PER_USER_DIVISOR 8
/* The kernel charges a socket more than this for each message. */
#define MESSAGE_MIN_BYTES 256

int backlog_new(struct account *account, int socket, struct backlog **backlogp, struct error *error)
{
	struct backlog *backlog;

	if (account_charge(account, ALLOWANCE_CONNECTIONS, 1, error) < 0)
		return -1;
	backlog = malloc(sizeof(*backlog));
	if (!backlog) {
		account_refund(account, ALLOWANCE_CONNECTIONS, 1);
		return error_no_memory(error);
	}

	*backlog = (struct backlog){ .account = account, .socket = socket };
	DL_APPEND(account->backlogs, backlog);
	*backlogp = backlog;
	return 0;
}

static void forget_sent(struct backlog *backlog, size_t n_left)
{
	backlog->account->n_unread_fds -= backlog->n_sent_fds - n_left;
	backlog->n_sent_fds = n_left;
}

/* Returns how many may still be unread. */
static size_t recount(struct backlog *backlog)
{
	int n_bytes = 0;

	if (backlog->n_sent_fds > 0) {
		ioctl(backlog->socket, SIOCOUTQ, &n_bytes);
		forget_sent(backlog, MIN(backlog->n_sent_fds, (size_t)n_bytes / MESSAGE_MIN_BYTES));
	}
	return backlog->n_sent_fds;
}

static void backlog_free(struct backlog *backlog)
{
	forget_sent(backlog, 0);
	account_refund(backlog->account, ALLOWANCE_CONNECTIONS, 1);
	DL_DELETE(backlog->account->backlogs, backlog);
	if (backlog->orphaned)
		event_free(backlog->orphaned);
	close(backlog->socket);
	free(backlog);
}

static void on_tick(evutil_socket_t fd UNUSED, short events UNUSED, void *backlog)
{
	if (recount(backlog) == 0)
		backlog_free(backlog);
}

void backlog_close(struct backlog *backlog, struct event_base *base)
{
	backlog_update(backlog, &(struct frame_writer){ 0 });
	if (recount(backlog) > 0)
		backlog->orphaned = event_new(base, -1, EV_PERSIST, on_tick, backlog);
	if (!backlog->orphaned ||
	    event_add(backlog->orphaned, &(struct timeval){ .tv_sec = 1 }) < 0)
		backlog_free(backlog);
}

void backlogs_drop(struct account *account)
{
	struct backlog *backlog;
	struct backlog *next;

	DL_FOREACH_SAFE(account->backlogs, backlog, next)
		backlog_free(backlog);
}

/* A descriptor that has left the queue is in the socket. */
void backlog_update(struct backlog *backlog, const struct frame_writer *writer)
{
	struct account *account = backlog->account;

	account->n_queued_bytes += writer->n_bytes - backlog->n_queued_bytes;
	backlog->n_queued_bytes = writer->n_bytes;
	if (writer->n_fds > backlog->n_queued_fds)
		account->n_unread_fds += writer->n_fds - backlog->n_queued_fds;
	else
		backlog->n_sent_fds += backlog->n_queued_fds - writer->n_fds;
	backlog->n_queued_fds = writer->n_fds;
}

/* Past the user's limit, each of its connections still gets one reply at a time. */
bool backlog_is_full(struct backlog *backlog)
{
	if (backlog->n_queued_bytes >=
	    (backlog->account->n_queued_bytes < BYTES_PER_USER ? BYTES_PER_CONNECTION : 1))
		return true;
	return backlog->n_queued_fds + backlog->n_sent_fds >= FDS_PER_CONNECTION &&
	       backlog->n_queued_fds + recount(backlog) >= FDS_PER_CONNECTION;
}

int backlog_check_user(struct backlog *backlog, struct error *error)
{
	size_t limit = MAX((size_t)sysconf(_SC_OPEN_MAX) / FDS_PER_USER_DIVISOR,
	                   2 * FDS_PER_CONNECTION);
	struct account *account = backlog->account;
	struct backlog *other;

	if (account->n_unread_fds >= limit)
		DL_FOREACH(account->backlogs, other)
			recount(other);
	if (account->n_unread_fds >= limit)
		return error_set(error, ERROR_LIMIT,
		                 "the clients of uid %u have left %zu descriptors unread, which is "
		                 "the limit",
		                 account->uid, limit);
	return 0;
}
