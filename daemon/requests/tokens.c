/* Share, attach and revoke. */
#include <inttypes.h>

#include "daemon/requests/handlers.h"
#include "daemon/store/session_chores.h"

_Static_assert(WIRE_TOKEN_DIGITS == 2 * TOKEN_SECRET_BYTES, "a token's text");

int request_share(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct session *session = call->session;
	const Tcopy__Share *share = request->share;
	Tcopy__Token message = TCOPY__TOKEN__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct token_life life = { (uint64_t)(share->ttl_ms ? MAX(share->ttl_ms, 0)
		                                            : TOKEN_DEFAULT_TTL_MS),
		                   share->ttl_from_exit };
	struct handle *handle;
	struct token *token;
	struct grant grant;
	int r;

	if (share->ttl_ms < -1)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a token cannot last %" PRId64 " ms", share->ttl_ms);
	if (handles_find(&session->handles, share->handle, &handle, error) < 0)
		return -1;

	grant = handle->grant;
	grant.writable &= !share->read_only;
	r = bundle_of(grant.object)
	            ? call_seal(call, handle_bundle(handle), error)
	            : handles_find_tensor(&session->handles, handle->id, &handle, error);
	if (r != 0)
		return r;
	if (token_new(&session->store->tokens, session->account, &session->sender, &grant, life,
	              &token, error) < 0)
		return -1;

	message.text = wire_from_string(token->text);
	WIRE_SET_REPLY(&reply, TOKEN, token, &message);
	call_reply(call, &reply);
	return 0;
}

static int find_token(const struct call *call, ProtobufCBinaryData bytes, struct token **tokenp,
                      struct error *error)
{
	struct wire_text text;

	if (wire_to_token(bytes, &text, error) < 0)
		return -1;
	return tokens_find(&call->daemon->store.tokens, text.chars, tokenp, error);
}

int request_attach(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct token *token;
	struct grant grant;
	int r;

	if (find_token(call, request->attach->token, &token, error) < 0 ||
	    token_grant(token, &call->session->peer, &grant, error) < 0)
		return -1;

	r = (tensor_of(grant.object) ? call_reply_with_tensor
	                             : call_reply_with_bundle)(call, &grant, error);
	if (r == 0 && !request->attach->tentative)
		token_mark_attached(token);
	grant_unref(&grant);
	return r;
}

int request_confirm(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct token *token;
	struct grant grant;

	if (find_token(call, request->confirm->token, &token, error) == 0 &&
	    token_grant(token, &call->session->peer, &grant, error) == 0) {
		token_mark_attached(token);
		grant_unref(&grant);
	}
	call_succeed(call);
	return 0;
}

int request_revoke(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	uid_t uid = call->session->peer.uid;
	struct token *token;

	if (find_token(call, request->revoke->token, &token, error) < 0)
		return -1;
	if (uid != token->maker->uid && uid != 0)
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "the token was made by uid %u, not by uid %u", token->maker->uid,
		                 uid);

	token_free(token);
	call_succeed(call);
	return 0;
}

static void reply_with_count(const struct paused_call *paused)
{
	Tcopy__Revoked message = TCOPY__REVOKED__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	message.tokens = paused->count;
	WIRE_SET_REPLY(&reply, REVOKED, revoked, &message);
	call_reply(&paused->call, &reply);
}

int request_revoke_all(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct paused_call *paused = call_pause(call, reply_with_count, error);

	if (paused && session_revoke_all(call->session, (pid_t)request->revoke_all->pid,
	                                 &paused->count, &paused->waiter, error) < 0)
		paused->waiter.done(&paused->waiter, error);
	return paused ? 0 : -1;
}
