/* Share, attach and revoke. */
#include <inttypes.h>
#include <utlist.h>

#include "daemon/requests/requests.h"
#include "daemon/service/server.h"

_Static_assert(WIRE_TOKEN_DIGITS == 2 * TOKEN_SECRET_BYTES, "a token's text");

int request_share(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct connection *connection = call->connection;
	const Tcopy__Share *share = request->share;
	Tcopy__Token message = TCOPY__TOKEN__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct token_life life = { (uint64_t)(share->ttl_ms ? MAX(share->ttl_ms, 0)
		                                            : TOKEN_DEFAULT_TTL_MS),
		                   share->ttl_from_exit };
	struct handle *handle;
	struct token *token;
	struct grant grant;

	if (share->ttl_ms < -1)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a token cannot last %" PRId64 " ms", share->ttl_ms);
	if (handles_find(&connection->handles, share->handle, &handle, error) < 0)
		return -1;

	grant = handle->grant;
	grant.writable &= !share->read_only;
	if ((grant.tensor ? storage_check_lender(grant.tensor->storage, error)
	                  : bundle_seal(grant.bundle, error)) < 0 ||
	    token_new(&connection->server->tokens, connection->account, &connection->sender, &grant,
	              grant.tensor ? WIRE_TENSOR_TOKEN : WIRE_BUNDLE_TOKEN, life, &token,
	              error) < 0)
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
	return tokens_find(&call->connection->server->tokens, text.chars, tokenp, error);
}

int request_attach(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct token *token;
	struct grant grant;

	if (find_token(call, request->attach->token, &token, error) < 0 ||
	    token_grant(token, &call->connection->peer, &grant, error) < 0 ||
	    (grant.tensor ? call_reply_with_tensor : call_reply_with_bundle)(call, &grant, error) <
	            0)
		return -1;

	if (!request->attach->tentative)
		token_mark_attached(token);
	return 0;
}

int request_confirm(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct token *token;
	struct grant grant;

	if (find_token(call, request->confirm->token, &token, error) == 0 &&
	    token_grant(token, &call->connection->peer, &grant, error) == 0)
		token_mark_attached(token);
	call_succeed(call);
	return 0;
}

int request_revoke(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	uid_t uid = call->connection->peer.uid;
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

static bool is_chosen(const struct connection *maker, uid_t uid, uint32_t pid)
{
	if (uid != 0 && maker->peer.uid != uid)
		return false;
	return pid ? maker->peer.pid == (pid_t)pid : connection_is_gone(maker);
}

int request_revoke_all(const struct call *call, const Tcopy__Request *request,
                       struct error *error UNUSED)
{
	Tcopy__Revoked message = TCOPY__REVOKED__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct connection *maker, *next;

	DL_FOREACH_SAFE(call->connection->server->connections, maker, next) {
		if (!is_chosen(maker, call->connection->peer.uid, request->revoke_all->pid))
			continue;
		connection_hold(maker);
		for (; maker->sender.tokens; message.tokens++)
			token_free(maker->sender.tokens);
		connection_release(maker);
	}

	WIRE_SET_REPLY(&reply, REVOKED, revoked, &message);
	call_reply(call, &reply);
	return 0;
}
