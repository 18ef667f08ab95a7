/*
 * Tokens. One holds its tensor or bundle until it is first attached, so that it survives its
 * sender. From then on it only follows the object, so that it leaks nothing.
 */
#pragma once

#include <event2/event.h>

#include "daemon/store/account.h"
#include "daemon/store/follower.h"
#include "daemon/store/handles.h"

#define TOKEN_SECRET_BYTES 16

/* The tokens from one connection that nobody has attached yet. */
struct sender {
	struct table tokens;
	size_t n_awaiting_exit;
	void (*on_delivered)(struct sender *sender); /* when the last of either has gone */
};

struct token {
	struct table_link link;
	struct tokens *tokens;
	struct account *maker;
	struct grant grant;
	struct event *expiry; /* NULL for no limit */
	uint64_t ttl_ms;
	bool awaits_exit;          /* of its sender, or its first attach, to start its clock */
	struct sender *sender;     /* NULL once attached */
	struct table_link unread;  /* among the sender's */
	struct follower follower;  /* once attached; then the grant's object is not valid */
	struct token *prev, *next; /* among the maker's attached ones */
	char text[];
};

struct tokens {
	struct event_base *base;
	struct chores *chores;
	struct table table;
	uint64_t
		n_revivals; /* attaches that may have found a bundle or its tensor with no holder */
};

#define TOKEN_DEFAULT_TTL_MS (INT64_C(10) * 60 * 1000)

struct token_life {
	uint64_t ttl_ms; /* 0 for no limit */
	bool starts_at_exit;
};

/* Its text is its object's type, a dash, and the secret in hexadecimal. */
int token_new(struct tokens *tokens, struct account *maker, struct sender *sender,
              const struct grant *grant, struct token_life life, struct token **tokenp,
              struct error *error);
void token_free(struct token *token);
/* The token of a link in a sender's table. NULL gives NULL. */
struct token *token_of_unread(struct table_link *link);
/* Its sender has exited. If its clock has waited for that, it starts, for at least @min_ttl_ms. */
void token_note_exit(struct token *token, uint64_t min_ttl_ms);

/* What the token gives @user: no more than the memory's mode allows. The caller unrefs it. */
int token_grant(const struct token *token, const struct credentials *user, struct grant *grant,
                struct error *error);
/*
 * Ends its hold on the object. If nothing else holds that, both are freed. Without memory, it goes
 * on holding.
 */
void token_mark_attached(struct token *token);

int tokens_find(const struct tokens *tokens, const char *text, struct token **tokenp,
                struct error *error);
void tokens_deinit(struct tokens *tokens);
