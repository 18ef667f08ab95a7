#include "daemon/store/turns.h"

#include <stdlib.h>

struct line {
	struct table_link link;
	struct waiter *waiters;
	bool is_taken;
	bool is_moving; /* the loop below is under way, and so is not entered again */
	char name[];
};

static struct line *find(const struct turns *turns, const char *name)
{
	return table_find(&turns->table, name, strlen(name));
}

bool turns_are_taken(const struct turns *turns, const char *name)
{
	return find(turns, name) != NULL;
}

static void move_on(struct turns *turns, struct line *line)
{
	if (line->is_moving)
		return;

	line->is_moving = true;
	while (!line->is_taken && line->waiters) {
		struct waiter *waiter = line->waiters;

		DL_DELETE(line->waiters, waiter);
		line->is_taken = true;
		waiter->done(waiter, NULL);
	}
	line->is_moving = false;
	if (!line->is_taken) {
		table_remove(&turns->table, &line->link);
		free(line);
	}
}

static int line_new(struct turns *turns, const char *name, struct line **linep, struct error *error)
{
	size_t length = strlen(name);
	struct line *line = calloc(1, sizeof(*line) + length + 1);

	if (!line)
		return error_no_memory(error);

	memcpy(line->name, name, length + 1);
	if (table_add(&turns->table, &line->link, line->name, length, error) < 0) {
		free(line);
		return -1;
	}
	*linep = line;
	return 0;
}

void turns_await(struct turns *turns, const char *name, struct waiter *waiter)
{
	struct line *line = find(turns, name);
	struct error error;

	if (!line && line_new(turns, name, &line, &error) < 0) {
		waiter->done(waiter, &error);
		return;
	}
	DL_APPEND(line->waiters, waiter);
	move_on(turns, line);
} // NOLINT(clang-analyzer-unix.Malloc): the table has the line

void turns_leave(struct turns *turns, const char *name)
{
	struct line *line = find(turns, name);

	line->is_taken = false;
	move_on(turns, line);
}
