/* A fixed description of part of a storage. Each reference to it is also one to the storage. */
#pragma once

#include "daemon/store/object.h"
#include "daemon/store/storage.h"

struct tensor {
	struct object object;
	struct storage *storage;
	bool is_in_bundle; /* some entry is, or was, this tensor */
	struct packed_layout layout;
	int64_t dims[];
};

extern const struct object_type tensor_type;

/* NULL if the object is of another type. */
static inline struct tensor *tensor_of(const struct object *object)
{
	return object->type == &tensor_type ? CONTAINER_OF(object, struct tensor, object) : NULL;
}

/* @layout fits @storage. */
int tensor_new_on(struct storage *storage, const struct layout *layout, struct tensor **tensorp,
                  struct error *error);
/* Makes a storage on @range, which it takes even if it fails, and its first tensor. */
int tensor_new(struct range range, const struct layout *layout, struct tensor **tensorp,
               struct error *error);
/* Makes another tensor on @base's storage. @layout's offset counts from @base's first element. */
int tensor_new_view(const struct tensor *base, const struct layout *layout, struct tensor **tensorp,
                    struct error *error);

struct tensor *tensor_ref(struct tensor *tensor);
void tensor_unref(struct tensor *tensor);

void tensor_get_layout(const struct tensor *tensor, struct layout *layout);
