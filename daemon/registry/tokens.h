/*
 * Tokens. One holds its tensor or bundle until it is first attached, so that it survives its
 * sender. From then on it only follows the object, so that it leaks nothing.
 */
#pragma once

#include <event2/event.h>

#include "daemon/registry/account.h"
#include "daemon/registry/handles.h"

#define TOKEN_SECRET_BYTES 16

/* The tokens from one connection that nobody has attached yet. */
struct sender {
	struct token *tokens;
	void (*on_delivered)(struct sender *sender); /* when the last has left the list */
};

struct token {
	struct table_link link;
	struct tokens *tokens;
	struct account *maker;
	struct grant grant;
	struct event *expiry;      /* NULL for no limit */
	struct sender *sender;     /* NULL once attached */
	struct weak_ref weak;      /* once attached */
	struct token *prev, *next; /* among the sender's, or the maker's attached ones */
	char text[];
};

struct tokens {
	struct event_base *base;
	struct table table;
};

/* Its text is @prefix and the secret, in hexadecimal. A @ttl_ms of 0 is no limit. */
int token_new(struct tokens *tokens, struct account *maker, struct sender *sender,
              const struct grant *grant, const char *prefix, uint64_t ttl_ms, struct token **tokenp,
              struct error *error);
void token_free(struct token *token);

/* What the token gives @user: no more than the memory's mode allows. It borrows from the token. */
int token_grant(const struct token *token, const struct credentials *user, struct grant *grant,
                struct error *error);
/* Call it once a handle holds the object. */
void token_mark_attached(struct token *token);

int tokens_find(const struct tokens *tokens, const char *text, struct token **tokenp,
                struct error *error);
void tokens_deinit(struct tokens *tokens);
