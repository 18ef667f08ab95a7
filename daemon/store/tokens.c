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

static struct weak_ref **weak_refs_of(const struct grant *grant)
{
	return grant->tensor ? &grant->tensor->weak_refs : &grant->bundle->weak_refs;
}

static void leave_sender(struct token *token)
{
	struct sender *sender = token->sender;

	token->sender = NULL;
	sender->n_awaiting_exit -= token->awaits_exit;
	DL_DELETE(sender->tokens, token);
	if (!sender->tokens || (token->awaits_exit && sender->n_awaiting_exit == 0))
		sender->on_delivered(sender);
}

void token_free(struct token *token)
{
	table_remove(&token->tokens->table, &token->link);
	account_refund(token->maker, ALLOWANCE_TOKENS, 1);
	if (token->expiry)
		event_free(token->expiry);

	if (!token->sender) {
		DL_DELETE(*weak_refs_of(&token->grant), &token->weak);
		DL_DELETE(token->maker->attached_tokens, token);
		edition_unref(token->grant.edition);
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

static void on_object_gone(struct weak_ref *weak)
{
	token_free(CONTAINER_OF(weak, struct token, weak));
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
void sender_note_exit(struct sender *sender, uint64_t min_ttl_ms)
{
	for (struct token *token = sender->tokens; sender->n_awaiting_exit > 0;
	     token = token->next) {
		if (!token->awaits_exit)
			continue;
		token->awaits_exit = false;
		sender->n_awaiting_exit--;
		start_clock(token, MAX(token->ttl_ms, min_ttl_ms));
	}
}

int token_new(struct tokens *tokens, struct account *maker, struct sender *sender,
              const struct grant *grant, const char *prefix, struct token_life life,
              struct token **tokenp, struct error *error)
{
	size_t length = strlen(prefix) + (size_t)2 * TOKEN_SECRET_BYTES;
	uint64_t secret[TOKEN_SECRET_BYTES / sizeof(uint64_t)];
	struct token *token;

	if (getentropy(secret, sizeof(secret)) < 0)
		return error_errno(error, errno, "cannot draw a token");

	token = calloc(1, sizeof(*token) + length + 1);
	if (!token)
		return error_no_memory(error);
	snprintf(token->text, length + 1, "%s%016" PRIx64 "%016" PRIx64, prefix, secret[0],
	         secret[1]);
	if (!account_has_room(maker, ALLOWANCE_TOKENS, 1) && maker->attached_tokens)
		token_free(maker->attached_tokens);
	if (account_charge(maker, ALLOWANCE_TOKENS, 1, error) < 0) {
		free(token);
		return -1;
	}
	if (table_add(&tokens->table, &token->link, token->text, length, error) < 0) {
		account_refund(maker, ALLOWANCE_TOKENS, 1);
		free(token);
		return -1;
	}

	token->tokens = tokens;
	token->maker = maker;
	token->sender = sender;
	DL_APPEND(sender->tokens, token);
	token->grant = grant_ref(grant);
	if (make_clock(token, life, error) < 0) {
		token_free(token);
		return -1;
	}
	*tokenp = token;
	return 0;
}

static int check_access(const struct grant *grant, const struct credentials *user, bool writable,
                        struct error *error)
{
	return grant->tensor ? storage_check_access(grant->tensor->storage, user, writable, error)
	                     : bundle_check_access(grant->bundle, user, writable, error);
}

int token_grant(const struct token *token, const struct credentials *user, struct grant *grant,
                struct error *error)
{
	bool writable = token->grant.writable &&
	                check_access(&token->grant, user, true, error) == 0;

	if (!writable && check_access(&token->grant, user, false, error) < 0)
		return error_prefix(error, "cannot attach");

	*grant = token->grant;
	grant->writable = writable;
	return 0;
}

void token_mark_attached(struct token *token)
{
	if (!token->sender)
		return;

	if (token->awaits_exit)
		start_clock(token, token->ttl_ms);
	leave_sender(token);
	token->weak.on_gone = on_object_gone;
	DL_APPEND(*weak_refs_of(&token->grant), &token->weak);
	DL_APPEND(token->maker->attached_tokens, token);

	/* If this was the last reference, the token goes with its object. */
	if (token->grant.tensor)
		tensor_unref(token->grant.tensor);
	else
		bundle_unref(token->grant.bundle);
}

int tokens_find(const struct tokens *tokens, const char *text, struct token **tokenp,
                struct error *error)
{
	struct token *token = table_find(&tokens->table, text, strlen(text));

	if (!token)
		return error_set(
			error, ERROR_NOT_FOUND,
			"unknown token: it has expired or was revoked, all who attached have "
			"let go, or it is another daemon's");
	*tokenp = token;
	return 0;
}

void tokens_deinit(struct tokens *tokens)
{
	struct token *token;

	while ((token = table_first(&tokens->table)))
		token_free(token);
}
