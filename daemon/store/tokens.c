#include "daemon/store/tokens.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

/* A century, which is as good as for ever and overflows no clock. */
#define MAX_TTL_MS (UINT64_C(100) * 365 * 24 * 3600 * 1000)

static void leave_sender(struct token *token)
{
	struct sender *sender = token->sender;

	token->sender = NULL;
	sender->n_awaiting_exit -= token->awaits_exit;
	table_remove(&sender->tokens, &token->unread);
	if (table_count(&sender->tokens) == 0 ||
	    (token->awaits_exit && sender->n_awaiting_exit == 0))
		sender->on_delivered(sender);
}

struct token *token_of_unread(struct table_link *link)
{
	return link ? CONTAINER_OF(link, struct token, unread) : NULL;
}

void token_free(struct token *token)
{
	table_remove(&token->tokens->table, &token->link);
	account_refund(token->maker, ALLOWANCE_TOKENS, 1);
	if (token->expiry)
		event_free(token->expiry);

	if (!token->sender) {
		follower_stop(&token->follower);
		DL_DELETE(token->maker->attached_tokens, token);
		version_unref(token->grant.version);
	} else {
		grant_unref(&token->grant);
		leave_sender(token);
	}
	free(token);
}

static void on_expiry(evutil_socket_t fd UNUSED, short events UNUSED, void *token)
{
	token_free(token);
}

static void on_object_gone(struct follower *follower)
{
	token_free(CONTAINER_OF(follower, struct token, follower));
}

static int start_clock(struct token *token, uint64_t ttl_ms)
{
	struct timeval ttl = { (time_t)(ttl_ms / 1000), (suseconds_t)(ttl_ms % 1000 * 1000) };

	return token->expiry ? evtimer_add(token->expiry, &ttl) : 0;
}

static int make_clock(struct token *token, struct token_life life, struct error *error)
{
	token->awaits_exit = life.starts_at_exit;
	token->sender->n_awaiting_exit += token->awaits_exit;
	if (life.ttl_ms == 0 || life.ttl_ms > MAX_TTL_MS)
		return 0;

	token->ttl_ms = life.ttl_ms;
	token->expiry = evtimer_new(token->tokens->base, on_expiry, token);
	if (!token->expiry || (!token->awaits_exit && start_clock(token, life.ttl_ms) < 0))
		return error_no_memory(error);
	return 0;
}

/* If a clock cannot start, its token stays until it is revoked. */
void token_note_exit(struct token *token, uint64_t min_ttl_ms)
{
	if (!token->awaits_exit)
		return;

	token->awaits_exit = false;
	token->sender->n_awaiting_exit--;
	start_clock(token, MAX(token->ttl_ms, min_ttl_ms));
}

static int enter_tables(struct token *token, size_t length, struct error *error)
{
	if (table_add(&token->tokens->table, &token->link, token->text, length, error) < 0)
		return -1;
	if (table_add(&token->sender->tokens, &token->unread, token->text, length, error) < 0) {
		table_remove(&token->tokens->table, &token->link);
		return -1;
	}
	return 0;
}

int token_new(struct tokens *tokens, struct account *maker, struct sender *sender,
              const struct grant *grant, struct token_life life, struct token **tokenp,
              struct error *error)
{
	const char *type = grant->object->type->name;
	size_t length = strlen(type) + 1 + (size_t)2 * TOKEN_SECRET_BYTES;
	uint64_t secret[TOKEN_SECRET_BYTES / sizeof(uint64_t)];
	struct token *token;

	if (getentropy(secret, sizeof(secret)) < 0)
		return error_errno(error, errno, "cannot draw a token");

	token = calloc(1, sizeof(*token) + length + 1);
	if (!token)
		return error_no_memory(error);
	snprintf(token->text, length + 1, "%s-%016" PRIx64 "%016" PRIx64, type, secret[0],
	         secret[1]);
	if (!account_has_room(maker, ALLOWANCE_TOKENS, 1) && maker->attached_tokens)
		token_free(maker->attached_tokens);
	if (account_charge(maker, ALLOWANCE_TOKENS, 1, error) < 0) {
		free(token);
		return -1;
	}
	token->tokens = tokens;
	token->sender = sender;
	if (enter_tables(token, length, error) < 0) {
		account_refund(maker, ALLOWANCE_TOKENS, 1);
		free(token);
		return -1;
	}

	token->maker = maker;
	token->grant = grant_ref(grant);
	if (make_clock(token, life, error) < 0) {
		token_free(token);
		return -1;
	}
	*tokenp = token;
	return 0;
}

int token_grant(const struct token *token, const struct credentials *user, struct grant *grant,
                struct error *error)
{
	struct object *object = token->sender ? object_ref(token->grant.object) : NULL;
	bool writable;

	if (!object && follower_get(&token->follower, &object, error) < 0)
		return -1;
	if (!token->sender && (!tensor_of(object) || tensor_of(object)->is_in_bundle))
		token->tokens->n_revivals++;

	writable = token->grant.writable &&
	           object->type->check_access(object, user, true, error) == 0;
	if (!writable && object->type->check_access(object, user, false, error) < 0) {
		object_unref(object);
		return error_prefix(error, "cannot attach");
	}
	*grant = (struct grant){ object, version_ref(token->grant.version), writable };
	return 0;
}

void token_mark_attached(struct token *token)
{
	token->follower.on_gone = on_object_gone;
	if (!token->sender ||
	    !follower_start(&token->follower, token->grant.object, token->tokens->chores))
		return;

	if (token->awaits_exit)
		start_clock(token, token->ttl_ms);
	leave_sender(token);
	DL_APPEND(token->maker->attached_tokens, token);

	/* If this was the last reference, the token goes with its object. */
	object_unref(token->grant.object);
}

int tokens_find(const struct tokens *tokens, const char *text, struct token **tokenp,
                struct error *error)
{
	struct token *token = table_find(&tokens->table, text, strlen(text));

	if (!token || (!token->sender && follower_is_orphaned(&token->follower)))
		return error_set(
			error, ERROR_NOT_FOUND,
			"unknown token: it has expired or was revoked, all who attached have "
			"let go, or it is another daemon's, or from before a restart");
	*tokenp = token;
	return 0;
}

void tokens_deinit(struct tokens *tokens)
{
	struct token *token;

	while ((token = table_first(&tokens->table)))
		token_free(token);
}
