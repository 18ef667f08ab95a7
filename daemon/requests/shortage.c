/* Says who holds the memory that a request lacks: the largest names, and the largest clients. */
#include "daemon/store/holdings.h"
#include "daemon/requests/requests.h"
#include "daemon/service/server.h"

#define N_NAMED 3
/* A few milliseconds of counting. Whoever is left by then goes unnamed. */
#define MAX_STEPS 100000

struct holder {
	const struct name *name; /* one of these two */
	const struct connection *client;
	uint64_t n_bytes;
	uint64_t n_exclusive_bytes; /* these come first: many clients may hold one name's bytes */
	uint64_t n_token_bytes;
};

static bool holds_more(const struct holder *a, const struct holder *b)
{
	return a->n_exclusive_bytes != b->n_exclusive_bytes
	               ? a->n_exclusive_bytes > b->n_exclusive_bytes
	               : a->n_bytes > b->n_bytes;
}

static void rank(struct holder largest[N_NAMED], struct holder holder)
{
	for (size_t i = 0; i < N_NAMED; i++) {
		struct holder displaced = largest[i];

		if (holds_more(&holder, &displaced)) {
			largest[i] = holder;
			holder = displaced;
		}
	}
}

static void name_names(const struct server *server, const struct device *device,
                       struct error *error)
{
	struct holder largest[N_NAMED] = { 0 };
	size_t n_steps = 0;

	for (const struct name *name = table_first(&server->names.table);
	     name && n_steps++ < MAX_STEPS; name = table_next(&name->link))
		if (name->bundle->home == device && !name->bundle->has_borrowed)
			rank(largest,
			     (struct holder){ .name = name, .n_bytes = name->bundle->n_bytes });

	for (size_t i = 0; i < N_NAMED && largest[i].name; i++)
		error_append(error, "%s%s (%s)", i ? ", " : "; the largest names there: ",
		             text_quote(largest[i].name->chars).chars,
		             text_size(largest[i].n_bytes).chars);
}

static struct holder measure(const struct connection *client, const struct device *device,
                             size_t *n_steps)
{
	struct holder holder = { .client = client };
	struct holdings holdings;

	holdings_init(&holdings);
	holdings.device = device;
	for (const struct token *token = client->sender.tokens;
	     token && holdings.n_steps < MAX_STEPS; token = token->next)
		holdings_add(&holdings, &token->grant, true);
	holder.n_token_bytes = holdings.n_bytes;
	for (const struct handle *handle = table_first(&client->handles.table);
	     handle && holdings.n_steps < MAX_STEPS; handle = table_next(&handle->link))
		holdings_add(&holdings, &handle->grant, true);

	holder.n_bytes = holdings.n_bytes;
	holder.n_exclusive_bytes = holdings.n_exclusive_bytes;
	*n_steps += holdings.n_steps + 1;
	return holder;
}

static void describe(const struct holder *holder, const struct device *device, struct error *error)
{
	const struct connection *client = holder->client;
	uint64_t n_parked = holdings_count_parked(&client->handles, device);

	error_append(error, "pid %d (%s%s) holds %s", client->peer.pid,
	             text_quote(client->command).chars, connection_is_gone(client) ? ", gone" : "",
	             text_size(holder->n_bytes).chars);
	if (holder->n_token_bytes > 0)
		error_append(error,
		             ", %s in tokens or queue items that nobody has read (`tcopyctl "
		             "revoke` ends them)",
		             text_size(holder->n_token_bytes).chars);
	if (n_parked > 0)
		error_append(error, ", %s dropped but parked until its next call",
		             text_size(n_parked).chars);
}

void shortage_name_holders(const struct server *server, const struct device *device,
                           struct error *error)
{
	struct holder largest[N_NAMED] = { 0 };
	size_t n_steps = 0;

	if (error->code != ERROR_OUT_OF_MEMORY || !device)
		return;

	name_names(server, device, error);
	for (const struct connection *client = server->connections; client && n_steps < MAX_STEPS;
	     client = client->next)
		rank(largest, measure(client, device, &n_steps));
	for (size_t i = 0; i < N_NAMED && largest[i].client; i++) {
		error_append(error, "; ");
		describe(&largest[i], device, error);
	}
}
