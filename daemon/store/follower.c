#include "daemon/store/follower.h"

#include <stdlib.h>
#include <utlist.h>

#include "daemon/store/tensor.h"

struct followers {
	struct follower *list;
	/* At most one of these two is set. */
	struct object *object;
	struct layout *layout; /* of a tensor that only its storage stands for */
	struct object_watcher object_watcher;
	struct storage_watcher storage_watcher;
	struct chores *chores;
	struct chore sweep;
};

static bool sweep_step(struct chore *chore)
{
	struct followers *all = CONTAINER_OF(chore, struct followers, sweep);

	while (all->list) {
		if (!chores_spend(all->chores, 2))
			return false;
		all->list->on_gone(all->list);
	}
	free(all);
	return true;
}

static void on_storage_gone(struct storage_watcher *watcher)
{
	struct followers *all = CONTAINER_OF(watcher, struct followers, storage_watcher);

	free(all->layout);
	all->layout = NULL;
	chores_start(all->chores, &all->sweep);
}

static void on_object_gone(struct object_watcher *watcher)
{
	struct followers *all = CONTAINER_OF(watcher, struct followers, object_watcher);
	const struct tensor *tensor = tensor_of(all->object);
	struct error then_they_end;

	all->object = NULL;
	all->storage_watcher.storage = tensor ? tensor->storage : NULL;
	all->layout = tensor && tensor->is_in_bundle ? malloc(sizeof(*all->layout)) : NULL;
	if (all->layout && storage_watcher_add(&all->storage_watcher, &then_they_end) == 0)
		tensor_get_layout(tensor, all->layout);
	else
		on_storage_gone(&all->storage_watcher);
}

static void stop_watching_storage(struct followers *all)
{
	storage_watcher_remove(&all->storage_watcher);
	free(all->layout);
	all->layout = NULL;
}

bool follower_start(struct follower *follower, struct object *object, struct chores *chores)
{
	if (!object->watcher) {
		struct followers *all = malloc(sizeof(*all));

		if (!all)
			return false;
		*all = (struct followers){ .object = object,
			                   .object_watcher.on_gone = on_object_gone,
			                   .storage_watcher.on_gone = on_storage_gone,
			                   .chores = chores,
			                   .sweep.step = sweep_step };
		object->watcher = &all->object_watcher;
	}
	follower->all = CONTAINER_OF(object->watcher, struct followers, object_watcher);
	DL_APPEND(follower->all->list, follower);
	return true;
}

void follower_stop(struct follower *follower)
{
	struct followers *all = follower->all;

	DL_DELETE(all->list, follower);
	if (all->list || follower_is_orphaned(follower))
		return;

	if (all->object)
		all->object->watcher = NULL;
	else
		stop_watching_storage(all);
	free(all);
}

bool follower_is_orphaned(const struct follower *follower)
{
	return !follower->all->object && !follower->all->layout;
}

int follower_get(const struct follower *follower, struct object **objectp, struct error *error)
{
	struct followers *all = follower->all;
	struct tensor *tensor;

	if (all->object) {
		*objectp = object_ref(all->object);
		return 0;
	}

	if (tensor_new_on(all->storage_watcher.storage, all->layout, &tensor, error) < 0)
		return -1;
	stop_watching_storage(all);
	tensor->is_in_bundle = true;
	tensor->object.watcher = &all->object_watcher;
	*objectp = all->object = &tensor->object;
	return 0;
}
