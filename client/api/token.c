/* Share, attach and revoke. */
#include <inttypes.h>
#include <stdio.h>

#include "client/api/api.h"
#include "client/copy/settle.h"
#include "client/objects/bundle.h"
#include "client/objects/tensor.h"

static int share(tcopy_client *client, uint64_t handle, const tcopy_share_options *options,
                 char token[TCOPY_TOKEN_SIZE], struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Share message = TCOPY__SHARE__INIT;
	struct exchange exchange = { 0 };
	tcopy_share_options chosen;
	int r;

	if (api_require(token, error) < 0 || api_read_struct(&chosen, options, error) < 0)
		return -1;

	message.handle = handle;
	message.ttl_ms = chosen.ttl_ms;
	message.read_only = chosen.read_only;
	message.ttl_from_exit = chosen.ttl_from_exit != 0;
	WIRE_SET_REQUEST(&request, SHARE, share, &message);
	r = link_call(&client->link, &request, TCOPY__REPLY__KIND_TOKEN, &exchange, error);
	if (r == 0)
		snprintf(token, TCOPY_TOKEN_SIZE, "%.*s", (int)exchange.reply->token->text.len,
		         wire_chars(exchange.reply->token->text));
	exchange_deinit(&client->link, &exchange);
	return r;
}

tcopy_status tcopy_share(tcopy_client *client, tcopy_tensor tensor,
                         const tcopy_share_options *options, char token[TCOPY_TOKEN_SIZE])
{
	struct handle *handle;
	struct error error;
	int r;

	if (handle_get(client, tensor, &handle, &error) < 0)
		return api_return(-1, &error);

	r = settle(client, &(tcopy_entry){ .tensor = tensor }, 1, &error);
	if (r == 0)
		r = share(client, handle->id, options, token, &error);
	handle_put(client, handle);
	return api_return(r, &error);
}

tcopy_status tcopy_bundle_share(const tcopy_bundle *bundle, const tcopy_share_options *options,
                                char token[TCOPY_TOKEN_SIZE])
{
	struct error error;

	if (api_require(bundle, &error) < 0 || settle_bundle((tcopy_bundle *)bundle, &error) < 0)
		return api_return(-1, &error);
	return api_return(share(bundle->client, bundle->handle, options, token, &error), &error);
}

/* Attaching the wrong kind would use up the token's hold on its object. */
static int read_token(tcopy_client *client, const char *token, const char *prefix,
                      struct wire_text *text, struct error *error)
{
	if (api_require(client, error) < 0 || api_require(token, error) < 0 ||
	    wire_to_token(wire_from_string(token), text, error) < 0)
		return -1;
	if (strncmp(text->chars, prefix, strlen(prefix)) != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the token is a %.6s's, not a %.6s's", text->chars, prefix);
	return 0;
}

/* Only a caller that can give up needs the second step. */
static void begin_attach(Tcopy__Request *request, Tcopy__Attach *message,
                         const struct wire_text *token)
{
	message->token = wire_from_string(token->chars);
	message->tentative = waiting_begin(0).wake_ms != NO_DEADLINE;
	WIRE_SET_REQUEST(request, ATTACH, attach, message);
}

static tcopy_status end_attach(tcopy_client *client, const Tcopy__Attach *attach, int r,
                               const struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Confirm message = TCOPY__CONFIRM__INIT;

	message.token = attach->token;
	WIRE_SET_REQUEST(&request, CONFIRM, confirm, &message);
	if (r == 0 && attach->tentative)
		link_post(&client->link, &request);
	return api_return(r, error);
}

tcopy_status tcopy_attach(tcopy_client *client, const char *token, tcopy_tensor *tensor)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Attach message = TCOPY__ATTACH__INIT;
	struct wire_text text;
	struct error error;

	if (read_token(client, token, WIRE_TENSOR_TOKEN, &text, &error) < 0 ||
	    api_require(tensor, &error) < 0)
		return api_return(-1, &error);

	begin_attach(&request, &message, &text);
	return end_attach(client, &message, tensor_request(client, &request, tensor, &error),
	                  &error);
}

tcopy_status tcopy_bundle_attach(tcopy_client *client, const char *token, tcopy_bundle **bundle)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Attach message = TCOPY__ATTACH__INIT;
	struct wire_text text;
	struct error error;

	if (read_token(client, token, WIRE_BUNDLE_TOKEN, &text, &error) < 0 ||
	    api_require(bundle, &error) < 0)
		return api_return(-1, &error);

	begin_attach(&request, &message, &text);
	return end_attach(client, &message, bundle_fetch(client, 0, &request, bundle, &error),
	                  &error);
}

tcopy_status tcopy_revoke(tcopy_client *client, const char *token)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Revoke message = TCOPY__REVOKE__INIT;
	struct wire_text text;
	struct error error;

	if (read_token(client, token, "", &text, &error) < 0)
		return api_return(-1, &error);

	message.token = wire_from_string(text.chars);
	WIRE_SET_REQUEST(&request, REVOKE, revoke, &message);
	return api_return(link_command(&client->link, &request, &error), &error);
}

tcopy_status tcopy_revoke_all(tcopy_client *client, int64_t pid, uint64_t *n_tokens)
{
	Tcopy__RevokeAll message = TCOPY__REVOKE_ALL__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	struct exchange exchange = { 0 };
	struct error error;
	int r;

	if (api_require(client, &error) < 0)
		return api_return(-1, &error);
	if (pid < 0 || pid > INT32_MAX)
		return api_return(
			error_set(&error, ERROR_INVALID_ARGUMENT, "%" PRId64 " is no pid", pid),
			&error);

	message.pid = (uint32_t)pid;
	WIRE_SET_REQUEST(&request, REVOKE_ALL, revoke_all, &message);
	r = link_call(&client->link, &request, TCOPY__REPLY__KIND_REVOKED, &exchange, &error);
	if (r == 0 && n_tokens)
		*n_tokens = exchange.reply->revoked->tokens;
	exchange_deinit(&client->link, &exchange);
	return api_return(r, &error);
}
