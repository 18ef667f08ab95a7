#include "daemon/work/order.h"

#include <stdlib.h>
#include <utlist.h>

struct line {
	struct table_link link;
	uint64_t storage;
	struct place *places; /* never empty */
};

struct place {
	struct line *line;
	struct ticket *ticket;
	struct place *prev, *next;
};

static int join_line(struct order *order, struct ticket *ticket, uint64_t storage,
                     struct error *error)
{
	struct line *line = table_find(&order->lines, &storage, sizeof(storage));
	struct place *place = &ticket->places[ticket->n_places];

	if (line && line->places->prev->ticket == ticket)
		return 0;

	if (line) {
		ticket->n_blocked++;
	} else {
		line = calloc(1, sizeof(*line));
		if (!line)
			return error_no_memory(error);
		line->storage = storage;
		if (table_add(&order->lines, &line->link, &line->storage, sizeof(storage), error) <
		    0) {
			free(line);
			return -1;
		}
	}

	*place = (struct place){ .line = line, .ticket = ticket };
	DL_APPEND(line->places, place);
	ticket->n_places++;
	return 0;
}

int order_enter(struct order *order, struct ticket *ticket, const uint64_t *storages,
                size_t n_storages, struct error *error)
{
	ticket->n_places = 0;
	ticket->n_blocked = 0;
	ticket->places = calloc(n_storages, sizeof(*ticket->places));
	if (!ticket->places)
		return error_no_memory(error);

	for (size_t i = 0; i < n_storages; i++) {
		if (join_line(order, ticket, storages[i], error) < 0) {
			order_leave(order, ticket);
			return -1;
		}
	}
	if (ticket->n_blocked == 0)
		ticket->start(ticket);
	return 0;
}

void order_leave(struct order *order, struct ticket *ticket)
{
	for (size_t i = 0; i < ticket->n_places; i++) {
		struct place *place = &ticket->places[i];
		struct line *line = place->line;
		bool was_first = line->places == place;

		DL_DELETE(line->places, place);
		if (!line->places) {
			table_remove(&order->lines, &line->link);
			free(line);
		} else if (was_first && --line->places->ticket->n_blocked == 0) {
			line->places->ticket->start(line->places->ticket);
		}
	}
	free(ticket->places);
}

bool order_is_busy(const struct order *order, uint64_t storage)
{
	return table_find(&order->lines, &storage, sizeof(storage)) != NULL;
}
