#include "daemon/store/session.h"

#include <stdlib.h>

#include "daemon/work/id.h"
#include "src/base/log.h"

/* Deleting a name writes to the catalogue and the log. */
#define NAME_COST 32

static void on_delivered(struct sender *sender)
{
	struct session *session = CONTAINER_OF(sender, struct session, sender);

	session->review(session);
}

int session_init(struct session *session, struct store *store, struct error *error)
{
	uint64_t id = id_next();

	session->store = store;
	session->sender.on_delivered = on_delivered;
	store->n_open_sessions++;
	if (accounts_get(&store->accounts, session->peer.uid, &session->account, error) < 0)
		return -1;

	session->handles.account = session->waits.account = session->account;
	session->waits.peer = &session->peer;
	session->id = id;
	if (table_add(&store->sessions, &session->link, &session->id, sizeof(id), error) < 0) {
		session->id = 0;
		return -1;
	}
	return 0;
}

void session_deinit(struct session *session)
{
	if (session->id != 0)
		table_remove(&session->store->sessions, &session->link);
	if (session->store && session_is_open(session))
		session->store->n_open_sessions--;
	free(session->peer.groups);
}

void session_hold(struct session *session)
{
	session->n_holds++;
}

void session_release(struct session *session)
{
	session->n_holds--;
	session->review(session);
}

/* Names go first, so that a lock's next holder does not find one that is about to. */
bool session_end_presence(struct session *session)
{
	struct store *store = session->store;
	const struct ephemeral *ephemeral;
	const struct wait *wait;

	while ((ephemeral = table_first(&session->ephemerals))) {
		if (!chores_spend(&store->chores, NAME_COST))
			return false;
		log_info("deleted %s, which was ephemeral, with pid %d (uid %u)",
		         text_quote(ephemeral->name->chars).chars, session->peer.pid,
		         session->peer.uid);
		store_delete_name(store, ephemeral->name);
	}
	while ((wait = table_first(&session->waits.table))) {
		if (!chores_spend(&store->chores, 4))
			return false;
		waits_end(&session->waits, wait->id);
	}
	return true;
}

static bool closing_step(struct chore *chore)
{
	struct session *session = CONTAINER_OF(chore, struct session, closing);
	const struct handle *handle;

	/* Suspicion comes first, so that no range it may still write to is offered again. */
	if (session->n_clonings > 0 ||
	    !leaseholder_suspect(&session->leaseholder, &session->store->chores) ||
	    !session_end_presence(session))
		return false;
	while ((handle = table_first(&session->handles.table))) {
		if (!chores_spend(&session->store->chores, 1))
			return false;
		handles_delete(&session->handles, handle->id);
	}
	session_release(session);
	return true;
}

void session_close(struct session *session)
{
	struct progress *errand;
	struct loan *loan;

	session->state = SESSION_CLOSED;
	DL_FOREACH(session->errands, errand)
		errand->is_cancelled = true;
	session->store->n_open_sessions--;
	leaseholder_close(&session->leaseholder);
	DL_FOREACH(session->loans, loan)
		loan->lender_is_gone = true;
	session->loans = NULL;

	session_hold(session);
	session->closing.step = closing_step;
	chores_start(&session->store->chores, &session->closing);
}

bool session_awaits_exit(const struct session *session)
{
	return table_count(&session->leaseholder.leases) > 0 || session->sender.n_awaiting_exit > 0;
}

static bool clearing_step(struct chore *chore)
{
	struct session *session = CONTAINER_OF(chore, struct session, clearing);

	if (session->n_clonings > 0 ||
	    !leaseholder_clear(&session->leaseholder, session->has_no_mappings,
	                       &session->store->chores))
		return false;
	session_release(session);
	return true;
}

void session_end_leases(struct session *session, bool has_no_mappings)
{
	session->has_no_mappings |= has_no_mappings;
	if (session->clearing.step)
		return;

	session_hold(session);
	session->clearing.step = clearing_step;
	chores_start(&session->store->chores, &session->clearing);
}

static bool exit_step(struct chore *chore)
{
	struct session *session = CONTAINER_OF(chore, struct session, exit);

	while (session->sender.n_awaiting_exit > 0) {
		if (!chores_spend(&session->store->chores, 1))
			return false;
		token_note_exit(token_of_unread(table_cursor_take(&session->exit_cursor)),
		                session->exit_min_ttl_ms);
	}
	table_cursor_deinit(&session->exit_cursor);
	session_release(session);
	return true;
}

void session_end(struct session *session, bool is_dead)
{
	session->state = SESSION_GONE;
	session_end_leases(session, is_dead);

	session_hold(session);
	session->exit_min_ttl_ms = is_dead ? 0 : TOKEN_DEFAULT_TTL_MS;
	session->exit.step = exit_step;
	table_cursor_init(&session->exit_cursor, &session->sender.tokens);
	chores_start(&session->store->chores, &session->exit);
}

bool session_is_unused(const struct session *session)
{
	return session->state == SESSION_GONE && session->n_holds == 0 &&
	       table_count(&session->sender.tokens) == 0;
}
