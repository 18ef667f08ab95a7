#include "daemon/service/descriptor_store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/persist/inheritance.h"

struct stored {
	struct table_link link;
	int fd;
	char name[];
};

int descriptor_store_add(struct descriptor_store *store, const char *name, int fd,
                         struct error *error)
{
	size_t length = strlen(name);
	struct stored *stored = malloc(sizeof(*stored) + length + 1);

	descriptor_store_remove(store, name);
	if (stored) {
		stored->fd = fd;
		memcpy(stored->name, name, length + 1);
		if (table_add(&store->table, &stored->link, stored->name, length, error) == 0)
			return 0; // NOLINT(clang-analyzer-unix.Malloc): the table has it
	}
	free(stored);
	close(fd);
	return error_no_memory(error);
}

static void stored_free(struct descriptor_store *store, struct stored *stored)
{
	table_remove(&store->table, &stored->link);
	close(stored->fd);
	free(stored);
}

void descriptor_store_remove(struct descriptor_store *store, const char *name)
{
	struct stored *stored = table_find(&store->table, name, strlen(name));

	if (stored)
		stored_free(store, stored);
}

void descriptor_store_deinit(struct descriptor_store *store)
{
	struct stored *stored;

	while ((stored = table_first(&store->table)))
		stored_free(store, stored);
}

static int compare_fds(const void *a, const void *b)
{
	return ((const struct inherited *)a)->fd - ((const struct inherited *)b)->fd;
}

/* In rising order, each moves down, and so onto none that is still to come. */
static int renumber(const struct inherited *list, size_t count, FILE *names)
{
	for (size_t i = 0; i < count; i++) {
		int fd = INHERITED_FIRST_FD + (int)i;

		if (dup2(list[i].fd, fd) < 0 || fcntl(fd, F_SETFD, 0) < 0 ||
		    fprintf(names, "%s%s", i ? ":" : "", list[i].name) < 0)
			return -1;
	}
	return fflush(names);
}

int descriptor_store_hand_over(const struct descriptor_store *store, struct error *error)
{
	struct inherited *list = calloc(table_count(&store->table), sizeof(*list));
	size_t n_bytes, count = 0;
	char *text = NULL;
	FILE *names = open_memstream(&text, &n_bytes);
	int r = -1;

	if (list && names) {
		for (const struct stored *stored = table_first(&store->table); stored;
		     stored = table_next(&stored->link))
			list[count++] = (struct inherited){ stored->fd, stored->name };
		qsort(list, count, sizeof(*list), compare_fds);
		if (renumber(list, count, names) == 0 &&
		    environment_set_number("LISTEN_FDS", count) == 0 &&
		    environment_set_number("LISTEN_PID", (uint64_t)getpid()) == 0)
			r = setenv("LISTEN_FDNAMES", text, 1);
	}
	if (r < 0)
		error_errno(error, errno, "cannot hand the descriptors over");
	if (names)
		fclose(names);
	free(text);
	free(list);
	return r;
}
