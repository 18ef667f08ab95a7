/* What a handle or a token refers to: a tensor or a bundle. Objects belong to the event thread. */
#pragma once

#include "daemon/memory/ownership.h"

struct object {
	const struct object_type *type;
	uint64_t n_refs;
	struct object_watcher *watcher; /* NULL for none */
};

/* It does not keep its object. */
struct object_watcher {
	void (*on_gone)(struct object_watcher *watcher);
};

struct object_type {
	const char *name;
	/* If set, it is told of each reference that is added (1) or dropped (-1). */
	void (*on_counted)(struct object *object, int change);
	void (*destroy)(struct object *object);
	int (*check_access)(const struct object *object, const struct credentials *user,
	                    bool writable, struct error *error);
	bool (*holds_borrowed)(const struct object *object);
};

static inline struct object *object_ref(struct object *object)
{
	object->n_refs++;
	if (object->type->on_counted)
		object->type->on_counted(object, 1);
	return object;
}

static inline void object_unref(struct object *object)
{
	if (object->type->on_counted)
		object->type->on_counted(object, -1);
	if (--object->n_refs > 0)
		return;

	if (object->watcher)
		object->watcher->on_gone(object->watcher);
	object->type->destroy(object);
}
