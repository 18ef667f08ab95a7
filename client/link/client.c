#include "client/link/client.h"

#include <stdlib.h>
#include <utlist.h>

#include "src/device/host/host.h"

#define MAX_THREADS 1024

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static tcopy_client *clients;

void clients_lock(void)
{
	pthread_mutex_lock(&list_lock);
}

void clients_unlock(void)
{
	pthread_mutex_unlock(&list_lock);
}

tcopy_client *clients_first(void)
{
	return clients;
}

/* The janitor is not running. */
static void client_free(tcopy_client *client)
{
	clients_lock();
	DL_DELETE(clients, client);
	clients_unlock();
	link_say_farewell(&client->link);
	link_deinit(&client->link);
	client->host->ops->free(client->host);
	pthread_cond_destroy(&client->fences_changed);
	janitor_deinit(&client->janitor);
	pthread_mutex_destroy(&client->lock);
	free(client);
}

static void poll_soon(struct link *link)
{
	tcopy_client *client = CONTAINER_OF(link, tcopy_client, link);

	pthread_mutex_lock(&client->lock);
	janitor_wake(&client->janitor);
	pthread_mutex_unlock(&client->lock);
}

static bool do_chores(struct janitor *janitor)
{
	tcopy_client *client = CONTAINER_OF(janitor, tcopy_client, janitor);
	bool has_more;

	link_poll(&client->link);
	client->hooks.tidy(client);
	has_more = link_poll(&client->link);

	pthread_mutex_lock(&client->lock);
	has_more |= client->idle_imports != NULL;
	pthread_mutex_unlock(&client->lock);
	return has_more;
}

/* After a failure, nothing needs to be undone. */
static int client_init(tcopy_client *client, const tcopy_connect_options *options,
                       struct client_hooks hooks, struct error *error)
{
	if (host_device_new(MIN(options->n_threads, MAX_THREADS), &client->host, error) < 0)
		return -1;
	if (link_init(&client->link, options->socket, error) < 0) {
		client->host->ops->free(client->host);
		return -1;
	}

	client->n_refs = 1;
	client->hooks = hooks;
	client->link.before_request = hooks.before_request;
	client->link.on_abandoned = poll_soon;
	client->daemon_ordinals = options->daemon_ordinals;
	pthread_mutex_init(&client->lock, NULL);
	janitor_init(&client->janitor, &client->lock, do_chores);
	pthread_cond_init(&client->fences_changed, NULL);
	DL_APPEND(clients, client);
	return 0;
}

int client_new(const tcopy_connect_options *options, struct client_hooks hooks,
               tcopy_client **clientp, struct error *error)
{
	tcopy_client *client;
	int r;

	/* A fork takes this lock too, so it never finds a socket that is not yet in the list. */
	clients_lock();
	client = calloc(1, sizeof(*client));
	if ((client ? client_init(client, options, hooks, error) : error_no_memory(error)) < 0) {
		clients_unlock();
		free(client);
		return -1;
	}
	clients_unlock();

	r = link_await_welcome(&client->link, error);
	if (r < 0)
		client_free(client);
	else
		*clientp = client;
	return r;
}

tcopy_client *client_ref(tcopy_client *client)
{
	atomic_fetch_add(&client->n_refs, 1);
	return client;
}

void client_unref(tcopy_client *client)
{
	if (atomic_fetch_sub(&client->n_refs, 1) > 1)
		return;

	janitor_stop(&client->janitor);
	client_free(client);
}
