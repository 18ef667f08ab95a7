/*
 * A change to a persistent name waits for the disk between its checks and its effect. So while one
 * is under way, the other changes to that name wait for their turns. Opens never do.
 */
#pragma once

#include "daemon/work/waiter.h"
#include "src/base/table.h"

/* A zeroed set is empty. */
struct turns {
	struct table table;
};

bool turns_are_taken(const struct turns *turns, const char *name);
/* The waiter is done now or later. Unless with a failure, it then has the turn until it leaves. */
void turns_await(struct turns *turns, const char *name, struct waiter *waiter);
void turns_leave(struct turns *turns, const char *name);
