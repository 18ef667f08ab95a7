/* What systemd or the supervisor has handed to this process, by $LISTEN_FDS. */
#pragma once

#include <stdbool.h>

#include "src/base/error.h"

#define INHERITED_FIRST_FD 3
#define INHERITED_CATALOGUE "catalogue"
/* In place of $NOTIFY_SOCKET, which other users could reach. */
#define INHERITED_NOTIFY "supervisor"
/* The socket, if the supervisor has made it. Under any other name, a service manager has. */
#define INHERITED_LISTENER "listener"

struct inherited {
	int fd; /* -1 once taken */
	const char *name;
};

struct inheritance {
	struct inherited *list;
	size_t count;
	char *names;
};

/* Call it before any thread or child starts. It needs inheritance_deinit() even if it fails. */
int inheritance_init(struct inheritance *inheritance, struct error *error);
/* Closes what nobody has taken. The keeper still has that. */
void inheritance_deinit(struct inheritance *inheritance);

bool inheritance_has(const struct inheritance *inheritance, const char *name);
/* These give -1 if there is none. */
int inheritance_take(struct inheritance *inheritance, const char *name);
int inheritance_take_listener(struct inheritance *inheritance);

/* A number from the environment, or 0. */
uint64_t environment_number(const char *variable);
/* Fails as setenv() does. */
int environment_set_number(const char *variable, uint64_t number);
