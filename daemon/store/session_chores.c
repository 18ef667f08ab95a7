#include "daemon/store/session_chores.h"

#include <stdlib.h>

struct session_chore {
	struct chore chore;
	struct session *session;
	struct waiter *waiter;
	struct table_cursor cursor;
	bool has_leases;       /* a clone has them all, and its cursor is now among the handles */
	struct session *other; /* the parent, or the maker in hand */
	pid_t pid;
	uint64_t *n_tokens;
};

/* @table is the cursor's, or NULL. */
static int start(struct session_chore fields, struct table *table, struct error *error)
{
	struct session_chore *work = malloc(sizeof(*work));

	if (!work)
		return error_no_memory(error);

	*work = fields;
	if (table)
		table_cursor_init(&work->cursor, table);
	chores_start(&work->session->store->chores, &work->chore);
	return 0;
}

static bool finish(struct session_chore *work, const struct error *failure)
{
	struct waiter *waiter = work->waiter;

	table_cursor_deinit(&work->cursor);
	free(work);
	waiter->done(waiter, failure);
	return true;
}

static int clone_next(struct session_chore *work, struct error *error)
{
	const void *next = table_cursor_take(&work->cursor);
	const struct handle *handle = next;

	if (!next) {
		work->has_leases = true;
		table_cursor_deinit(&work->cursor);
		table_cursor_init(&work->cursor, &work->other->handles.table);
		return 0;
	}
	if (!work->has_leases)
		return leaseholder_inherit(&work->session->leaseholder, next, error);
	if (handle->grant.object->type->holds_borrowed(handle->grant.object))
		return 0;
	return handles_add_copy(&work->session->handles, handle, error);
}

static bool clone_step(struct chore *chore)
{
	struct session_chore *work = CONTAINER_OF(chore, struct session_chore, chore);
	struct session *child = work->session;
	struct error error;
	int r = 0;

	while (r == 0 && (work->cursor.link || !work->has_leases)) {
		if (!chores_spend(&child->store->chores, 1))
			return false;
		r = clone_next(work, &error);
	}
	child->n_clonings--;
	work->other->n_clonings--;
	return finish(work, r < 0 ? &error : NULL);
}

int session_clone(struct session *child, struct session *parent, struct waiter *waiter,
                  struct error *error)
{
	struct session_chore fields = { { .step = clone_step }, child, waiter, .other = parent };

	child->n_clonings++;
	parent->n_clonings++;
	if (start(fields, &parent->leaseholder.leases, error) == 0)
		return 0;
	child->n_clonings--;
	parent->n_clonings--;
	return -1;
}

static bool leave_step(struct chore *chore)
{
	struct session_chore *work = CONTAINER_OF(chore, struct session_chore, chore);

	return session_end_presence(work->session) && finish(work, NULL);
}

int session_leave(struct session *session, struct waiter *waiter, struct error *error)
{
	return start((struct session_chore){ { .step = leave_step }, session, .waiter = waiter },
	             NULL, error);
}

static bool is_chosen(const struct session *maker, uid_t uid, pid_t pid)
{
	if (uid != 0 && maker->peer.uid != uid)
		return false;
	return pid ? maker->peer.pid == pid : maker->state == SESSION_GONE;
}

static bool revoke_step(struct chore *chore)
{
	struct session_chore *work = CONTAINER_OF(chore, struct session_chore, chore);

	while (work->other || work->cursor.link) {
		struct session *maker = work->other;

		if (!chores_spend(&work->session->store->chores, 2))
			return false;
		if (!maker) {
			maker = table_cursor_take(&work->cursor);
			if (is_chosen(maker, work->session->peer.uid, work->pid))
				session_hold(work->other = maker);
		} else if (table_count(&maker->sender.tokens) > 0) {
			token_free(token_of_unread(table_first(&maker->sender.tokens)));
			++*work->n_tokens;
		} else {
			work->other = NULL;
			session_release(maker);
		}
	}
	return finish(work, NULL);
}

int session_revoke_all(struct session *session, pid_t pid, uint64_t *n_tokens,
                       struct waiter *waiter, struct error *error)
{
	struct session_chore fields = { { .step = revoke_step }, session, waiter, .pid = pid };

	fields.n_tokens = n_tokens;
	return start(fields, &session->store->sessions, error);
}
