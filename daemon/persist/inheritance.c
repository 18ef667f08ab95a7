#include "daemon/persist/inheritance.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

uint64_t environment_number(const char *variable)
{
	const char *text = getenv(variable);

	return text ? strtoull(text, NULL, 10) : 0;
}

int environment_set_number(const char *variable, uint64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, number);
	return setenv(variable, text, 1);
}

int inheritance_init(struct inheritance *inheritance, struct error *error)
{
	bool is_ours = environment_number("LISTEN_PID") == (uint64_t)getpid();
	uint64_t count = is_ours ? environment_number("LISTEN_FDS") : 0;
	const char *names = getenv("LISTEN_FDNAMES");
	char *next;

	*inheritance = (struct inheritance){ 0 };
	inheritance->list = calloc(MIN(count, INT_MAX) + 1, sizeof(*inheritance->list));
	next = inheritance->names = strdup(names ? names : "");
	if (!inheritance->list || !inheritance->names)
		return error_no_memory(error);

	for (int fd = INHERITED_FIRST_FD; inheritance->count < count; fd++) {
		if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
			return error_errno(error, errno, "cannot take descriptor %d of $LISTEN_FDS",
			                   fd);
		inheritance->list[inheritance->count++] =
			(struct inherited){ fd, next ? strsep(&next, ":") : "" };
	}
	unsetenv("LISTEN_PID");
	unsetenv("LISTEN_FDS");
	unsetenv("LISTEN_FDNAMES");
	return 0;
}

void inheritance_deinit(struct inheritance *inheritance)
{
	for (size_t i = 0; i < inheritance->count; i++)
		if (inheritance->list[i].fd >= 0)
			close(inheritance->list[i].fd);
	free(inheritance->list);
	free(inheritance->names);
	*inheritance = (struct inheritance){ 0 };
}

static int take(struct inherited *inherited)
{
	int fd = inherited->fd;

	inherited->fd = -1;
	return fd;
}

static struct inherited *find(const struct inheritance *inheritance, const char *name)
{
	for (size_t i = 0; i < inheritance->count; i++)
		if (strcmp(inheritance->list[i].name, name) == 0)
			return &inheritance->list[i];
	return NULL;
}

bool inheritance_has(const struct inheritance *inheritance, const char *name)
{
	return find(inheritance, name) != NULL;
}

int inheritance_take(struct inheritance *inheritance, const char *name)
{
	struct inherited *inherited = find(inheritance, name);

	return inherited ? take(inherited) : -1;
}

int inheritance_take_listener(struct inheritance *inheritance)
{
	for (size_t i = 0; i < inheritance->count; i++) {
		socklen_t size = sizeof(int);
		int listens;

		if (getsockopt(inheritance->list[i].fd, SOL_SOCKET, SO_ACCEPTCONN, &listens,
		               &size) == 0 &&
		    listens)
			return take(&inheritance->list[i]);
	}
	return -1;
}
