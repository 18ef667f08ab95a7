/* Who holds what, in parts that each fit a frame. */
#include <stdlib.h>

#include "daemon/requests/handlers.h"
#include "daemon/store/survey.h"
#include "proto/arena.h"

#define CLIENTS_PER_PART 256
/* With the longest names, these and one client's holds fit a frame together. */
#define FULL_PART_BYTES (256 * KIB)

struct listing {
	struct survey survey;
	struct paused_call *paused;
	struct arena arena;
	Tcopy__Clients part;
	Tcopy__Clients__Client *rows[CLIENTS_PER_PART];
	size_t n_bytes;
	bool lacks_memory;
};

static ProtobufCBinaryData copy_text(struct listing *listing, const char *text)
{
	uint8_t *copy = arena_allocate(&listing->arena, strlen(text) + 1);

	listing->lacks_memory |= !copy;
	return wire_from_string(copy ? memcpy(copy, text, strlen(text) + 1) : "");
}

static void list_holds(struct listing *listing, Tcopy__Clients__Client *row,
                       Tcopy__Clients__Hold *holds, const struct holdings *holdings, size_t list)
{
	for (size_t i = 0; i < holdings->n_listed[list] && row->n_holds < HOLDINGS_MAX_VERSIONS;
	     i++) {
		const struct version *version = holdings->listed[list][i];
		Tcopy__Clients__Hold *hold = &holds[row->n_holds];

		tcopy__clients__hold__init(hold);
		hold->name = copy_text(listing, version->name);
		hold->version = version->number;
		hold->superseded = list == HOLDINGS_SUPERSEDED;
		row->holds[row->n_holds++] = hold;
	}
}

static bool add_row(struct survey *survey, const struct session *session,
                    const struct holdings *holdings)
{
	struct listing *listing = CONTAINER_OF(survey, struct listing, survey);
	size_t n_holds = MIN(holdings->n_versions, HOLDINGS_MAX_VERSIONS);
	Tcopy__Clients__Client *row = arena_allocate(&listing->arena, sizeof(*row));
	Tcopy__Clients__Hold *holds = arena_allocate(&listing->arena, n_holds * sizeof(*holds));
	Tcopy__Clients__Hold **pointers = arena_allocate(&listing->arena,
	                                                 n_holds * sizeof(Tcopy__Clients__Hold *));

	listing->lacks_memory |= !row || !holds || !pointers;
	if (listing->lacks_memory)
		return false;

	tcopy__clients__client__init(row);
	row->pid = (uint32_t)session->peer.pid;
	row->uid = session->peer.uid;
	row->command = copy_text(listing, session->command);
	row->connected = session_is_open(session);
	row->bytes = holdings->n_bytes;
	row->bytes_exclusive = holdings->n_exclusive_bytes;
	row->bytes_parked = holdings->n_parked_bytes;
	row->bytes_stranded = holdings->n_stranded_bytes;
	row->handles = table_count(&session->handles.table);
	row->tokens = table_count(&session->sender.tokens);
	row->holds = pointers;
	row->holds_omitted = holdings->n_versions - n_holds;
	list_holds(listing, row, holds, holdings, HOLDINGS_SUPERSEDED);
	list_holds(listing, row, holds, holdings, HOLDINGS_CURRENT);

	listing->rows[listing->part.n_clients++] = row;
	listing->n_bytes += protobuf_c_message_get_packed_size(&row->base);
	return listing->part.n_clients < CLIENTS_PER_PART && listing->n_bytes < FULL_PART_BYTES;
}

static void reply_with_part(const struct paused_call *paused)
{
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	WIRE_SET_REPLY(&reply, CLIENTS, clients, paused->result);
	call_reply(&paused->call, &reply);
}

static void on_surveyed(struct survey *survey, uint64_t next_id)
{
	static const struct error no_memory = { ERROR_OUT_OF_MEMORY, "out of memory" };
	struct listing *listing = CONTAINER_OF(survey, struct listing, survey);

	listing->part.cursor = next_id;
	listing->paused->result = &listing->part;
	listing->paused->waiter.done(&listing->paused->waiter,
	                             listing->lacks_memory ? &no_memory : NULL);
	arena_deinit(&listing->arena);
	free(listing);
}

int request_list_clients(const struct call *call, const Tcopy__Request *request,
                         struct error *error)
{
	struct listing *listing = calloc(1, sizeof(*listing));

	if (!listing || !(listing->paused = call_pause(call, reply_with_part, error))) {
		free(listing);
		return error_no_memory(error);
	}

	tcopy__clients__init(&listing->part);
	listing->part.clients = listing->rows;
	listing->survey.first_id = request->list_clients->cursor;
	listing->survey.visit = add_row;
	listing->survey.done = on_surveyed;
	survey_start(&listing->survey, &call->daemon->store);
	return 0;
}
