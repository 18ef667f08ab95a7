#include "client/link/janitor.h"

#include "src/base/patience.h"
#include "src/base/thread.h"

#define TICK_MS 20

void janitor_init(struct janitor *janitor, pthread_mutex_t *lock,
                  bool (*do_chores)(struct janitor *janitor))
{
	*janitor = (struct janitor){ .do_chores = do_chores, .lock = lock };
	pthread_cond_init(&janitor->wanted, NULL);
}

static void *janitor_main(void *argument)
{
	struct janitor *janitor = argument;

	pthread_mutex_lock(janitor->lock);
	while (!janitor->is_stopping) {
		bool has_more;

		if (!janitor->has_chores) {
			pthread_cond_wait(&janitor->wanted, janitor->lock);
			continue;
		}
		thread_wait_until(&janitor->wanted, janitor->lock, now_ms() + TICK_MS);
		janitor->has_chores = false;
		pthread_mutex_unlock(janitor->lock);

		has_more = janitor->do_chores(janitor);

		pthread_mutex_lock(janitor->lock);
		janitor->has_chores |= has_more;
	}
	pthread_mutex_unlock(janitor->lock);
	return NULL;
}

void janitor_wake(struct janitor *janitor)
{
	struct error ignored;

	if (janitor->has_chores || janitor->is_stopping)
		return;
	if (!janitor->has_thread)
		janitor->has_thread = thread_start("tcopy-janitor", janitor_main, janitor,
		                                   &janitor->thread, &ignored) == 0;
	janitor->has_chores = janitor->has_thread;
	pthread_cond_signal(&janitor->wanted);
}

void janitor_stop(struct janitor *janitor)
{
	pthread_mutex_lock(janitor->lock);
	janitor->is_stopping = true;
	pthread_cond_signal(&janitor->wanted);
	pthread_mutex_unlock(janitor->lock);
	if (janitor->has_thread)
		pthread_join(janitor->thread, NULL);
}

void janitor_deinit(struct janitor *janitor)
{
	pthread_cond_destroy(&janitor->wanted);
}

/* A janitor that has chores counts as awake, so janitor_wake() does nothing. */
void janitor_suspend_after_fork(struct janitor *janitor)
{
	pthread_cond_init(&janitor->wanted, NULL);
	janitor->has_thread = false;
	janitor->has_chores = true;
}

void janitor_resume_after_fork(struct janitor *janitor)
{
	janitor->has_chores = false;
}
