/* Who holds what. A part ends after a few milliseconds of counting. */
#include <utlist.h>

#include "daemon/store/holdings.h"
#include "daemon/requests/requests.h"
#include "daemon/service/server.h"
#include "proto/arena.h"

#define CLIENTS_PER_PART 256
#define STEPS_PER_PART 50000
/* With the longest names, these and one client's holds fit a frame together. */
#define FULL_PART_BYTES (256 * KIB)
#define MAX_HOLDS 512

static size_t count_holdings(const struct connection *connection, struct holdings *holdings)
{
	const struct token *token;
	const struct name *name;
	size_t n_tokens = 0;

	holdings_init(holdings);
	for (const struct handle *handle = table_first(&connection->handles.table); handle;
	     handle = table_next(&handle->link))
		holdings_add(holdings, &handle->grant, true);
	DL_FOREACH(connection->ephemeral_names, name)
		holdings_add(holdings,
		             &(struct grant){ .bundle = name->bundle, .edition = name->edition },
		             true);
	DL_FOREACH(connection->sender.tokens, token) {
		holdings_add(holdings, &token->grant, false);
		n_tokens++;
	}
	return n_tokens;
}

static void list_holds(Tcopy__Clients__Client *row, Tcopy__Clients__Hold *holds,
                       const struct edition *edition)
{
	for (; edition && row->n_holds < MAX_HOLDS; edition = edition->next_met) {
		Tcopy__Clients__Hold *hold = &holds[row->n_holds];

		tcopy__clients__hold__init(hold);
		hold->name = wire_from_string(edition->name);
		hold->version = edition->version;
		hold->superseded = edition->superseded;
		row->holds[row->n_holds++] = hold;
	}
}

static Tcopy__Clients__Client *describe(const struct connection *connection, struct arena *arena,
                                        size_t *n_steps)
{
	Tcopy__Clients__Client *row = arena_allocate(arena, sizeof(*row));
	Tcopy__Clients__Hold *holds;
	struct holdings holdings;
	size_t n_holds;

	if (!row)
		return NULL;
	tcopy__clients__client__init(row);
	row->tokens = count_holdings(connection, &holdings);
	n_holds = MIN(holdings.n_editions, MAX_HOLDS);
	holds = arena_allocate(arena, n_holds * sizeof(*holds));
	row->holds = arena_allocate(arena, n_holds * sizeof(Tcopy__Clients__Hold *));
	if (!holds || !row->holds)
		return NULL;

	row->pid = (uint32_t)connection->peer.pid;
	row->uid = connection->peer.uid;
	row->command = wire_from_string(connection->command);
	row->connected = connection_is_open(connection);
	row->bytes = holdings.n_bytes;
	row->bytes_exclusive = holdings.n_exclusive_bytes;
	row->bytes_parked = holdings_count_parked(&connection->handles, NULL);
	row->handles = table_count(&connection->handles.table);
	row->holds_omitted = holdings.n_editions - n_holds;
	list_holds(row, holds, holdings.superseded);
	list_holds(row, holds, holdings.current);
	*n_steps += holdings.n_steps;
	return row;
}

int request_list_clients(const struct call *call, const Tcopy__Request *request,
                         struct error *error)
{
	const struct connection *connection = call->connection->server->connections;
	Tcopy__Clients__Client *rows[CLIENTS_PER_PART];
	Tcopy__Clients part = TCOPY__CLIENTS__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct arena arena = { 0 };
	size_t n_steps = 0;
	size_t n_bytes = 0;

	part.clients = rows;
	for (; connection && part.n_clients < CLIENTS_PER_PART && n_steps < STEPS_PER_PART &&
	       n_bytes < FULL_PART_BYTES;
	     connection = connection->next) {
		if (connection->id < request->list_clients->cursor ||
		    !(connection_is_open(connection) || connection->sender.tokens))
			continue;
		rows[part.n_clients] = describe(connection, &arena, &n_steps);
		if (!rows[part.n_clients]) {
			arena_deinit(&arena);
			return error_no_memory(error);
		}
		n_bytes += protobuf_c_message_get_packed_size(&rows[part.n_clients++]->base);
	}
	part.cursor = connection ? connection->id : 0;

	WIRE_SET_REPLY(&reply, CLIENTS, clients, &part);
	call_reply(call, &reply);
	arena_deinit(&arena);
	return 0;
}
