/* The thread that sends the deletes that no request follows, and drops idle imports. */
#include "client/lib/import.h"
#include "src/base/thread.h"

#define JANITOR_TICK_MS 20

/* It ticks while there are chores, and otherwise costs nothing. */
static void *janitor_main(void *argument)
{
	tcopy_client *client = argument;

	pthread_mutex_lock(&client->lock);
	while (!client->stopping) {
		bool has_work;

		if (!client->has_chores) {
			pthread_cond_wait(&client->janitor_wanted, &client->lock);
			continue;
		}
		thread_wait_until(&client->janitor_wanted, &client->lock,
		                  now_ms() + JANITOR_TICK_MS);
		client->has_chores = false;
		pthread_mutex_unlock(&client->lock);

		link_poll(&client->link);
		imports_tidy(client);
		has_work = link_poll(&client->link);

		pthread_mutex_lock(&client->lock);
		client->has_chores |= has_work || client->idle_imports;
	}
	pthread_mutex_unlock(&client->lock);
	return NULL;
}

/* If it cannot start, the chores wait for the next request, or the next try. */
void client_wake_janitor(tcopy_client *client)
{
	struct error ignored;

	if (client->has_chores || client->stopping)
		return;
	if (!client->has_janitor)
		client->has_janitor = thread_start("tcopy-janitor", janitor_main, client,
		                                   &client->janitor, &ignored) == 0;
	client->has_chores = client->has_janitor;
	pthread_cond_signal(&client->janitor_wanted);
}

void client_stop_janitor(tcopy_client *client)
{
	pthread_mutex_lock(&client->lock);
	client->stopping = true;
	pthread_cond_signal(&client->janitor_wanted);
	pthread_mutex_unlock(&client->lock);
	if (client->has_janitor)
		pthread_join(client->janitor, NULL);
}
