#include "src/copy/order.h"

#include <stdlib.h>
#include <utlist.h>

struct line {
	struct table_link link;
	uint64_t storage;
	struct place *places; /* never empty */
};

struct place {
	uint64_t storage;
	struct line *line; /* NULL if the ticket has an earlier place in it */
	struct ticket *ticket;
	struct place *prev, *next;
};

static int join_line(struct order *order, struct place *place, struct error *error)
{
	struct line *line = table_find(&order->lines, &place->storage, sizeof(place->storage));

	if (line && line->places->prev->ticket == place->ticket)
		return 0;

	if (line) {
		place->ticket->n_blocked++;
	} else {
		line = calloc(1, sizeof(*line));
		if (!line)
			return error_no_memory(error);
		line->storage = place->storage;
		if (table_add(&order->lines, &line->link, &line->storage, sizeof(line->storage),
		              error) < 0) {
			free(line);
			return -1;
		}
	}

	place->line = line;
	DL_APPEND(line->places, place);
	return 0;
}

static int join_lines(struct order *order, struct ticket *ticket, struct error *error)
{
	for (; ticket->n_joined < ticket->n_places; ticket->n_joined++)
		if (join_line(order, &ticket->places[ticket->n_joined], error) < 0)
			return -1;
	return 0;
}

int order_prepare(struct order *order, struct error *error)
{
	if (order->alone && join_lines(order, order->alone, error) < 0)
		return -1;

	order->alone = NULL;
	return 0;
}

int order_enter(struct order *order, struct ticket *ticket, const uint64_t *storages,
                size_t n_storages, struct error *error)
{
	ticket->n_places = n_storages;
	ticket->n_joined = 0;
	ticket->n_blocked = 0;
	ticket->places = reallocarray(NULL, n_storages, sizeof(*ticket->places));
	if (!ticket->places)
		return error_no_memory(error);

	for (size_t i = 0; i < n_storages; i++)
		ticket->places[i] = (struct place){ .storage = storages[i], .ticket = ticket };
	if (table_count(&order->lines) == 0) {
		order->alone = ticket;
	} else if (join_lines(order, ticket, error) < 0) {
		order_leave(order, ticket);
		return -1;
	}
	if (ticket->n_blocked == 0)
		ticket->start(ticket);
	return 0;
}

static void leave_line(struct order *order, struct place *place)
{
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

void order_leave(struct order *order, struct ticket *ticket)
{
	if (order->alone == ticket)
		order->alone = NULL;
	for (size_t i = 0; i < ticket->n_joined; i++)
		if (ticket->places[i].line)
			leave_line(order, &ticket->places[i]);
	free(ticket->places);
}

bool order_is_busy(const struct order *order, uint64_t storage)
{
	return table_find(&order->lines, &storage, sizeof(storage)) != NULL;
}

struct ticket *order_first(const struct order *order, uint64_t storage)
{
	const struct line *line = table_find(&order->lines, &storage, sizeof(storage));

	return line ? line->places->ticket : NULL;
}
