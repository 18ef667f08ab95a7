/*
 * A reference that does not keep its object. A bundle holds a tensor without its object, so a
 * tensor that has been in one can be followed for as long as its storage lasts.
 */
#pragma once

#include "daemon/store/object.h"
#include "daemon/work/chores.h"

struct follower {
	/* Some time after the object has gone. It must stop the follower. */
	void (*on_gone)(struct follower *follower);
	struct followers *all; /* of its object */
	struct follower *prev, *next;
};

/* Returns false if there is no memory. */
bool follower_start(struct follower *follower, struct object *object, struct chores *chores);
void follower_stop(struct follower *follower);

bool follower_is_orphaned(const struct follower *follower);
/* For one that is not. The caller gets a reference. */
int follower_get(const struct follower *follower, struct object **objectp, struct error *error);
