/*
 * What a client can ask for that grows with what sessions hold. If one of these starts, its waiter
 * is done, now or later. The caller holds the sessions that it names until then.
 */
#pragma once

#include "daemon/store/session.h"

/*
 * Gives a forked child its parent's host leases, and its handles under the same ids. Those on
 * borrowed memory are left out: the lender would wait for them. Until it is done, neither session
 * may delete a handle.
 */
int session_clone(struct session *child, struct session *parent, struct waiter *waiter,
                  struct error *error);

/* Ends the session's ephemeral names, watches and locks, as closing it would. */
int session_leave(struct session *session, struct waiter *waiter, struct error *error);

/*
 * Ends the unread tokens of the maker with @pid, or for 0, of all makers that have gone, as far as
 * @session's user may. It counts them in @n_tokens.
 */
int session_revoke_all(struct session *session, pid_t pid, uint64_t *n_tokens,
                       struct waiter *waiter, struct error *error);
