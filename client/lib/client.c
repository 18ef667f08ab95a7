#include "client/lib/client.h"

#include <stdlib.h>

#include "client/lib/fence.h"
#include "client/lib/fork.h"
#include "client/lib/import.h"
#include "client/lib/parking.h"
#include "src/device/host/host.h"

#define LEAVE_TIMEOUT_MS 500
#define MAX_THREADS 1024

/* The janitor is not running. */
static void client_free(tcopy_client *client)
{
	fork_remove_client(client);
	link_deinit(&client->link);
	client->host->ops->free(client->host);
	pthread_cond_destroy(&client->fences_changed);
	pthread_cond_destroy(&client->janitor_wanted);
	pthread_mutex_destroy(&client->lock);
	free(client);
}

static void poll_soon(struct link *link)
{
	tcopy_client *client = CONTAINER_OF(link, tcopy_client, link);

	pthread_mutex_lock(&client->lock);
	client_wake_janitor(client);
	pthread_mutex_unlock(&client->lock);
}

/* After a failure, nothing needs to be undone. */
static int client_init(tcopy_client *client, const tcopy_connect_options *options,
                       struct error *error)
{
	if (host_device_new(MIN(options->n_threads, MAX_THREADS), &client->host, error) < 0)
		return -1;
	if (link_init(&client->link, options->socket, error) < 0) {
		client->host->ops->free(client->host);
		return -1;
	}

	client->n_refs = 1;
	client->link.before_request = parking_release;
	client->link.on_abandoned = poll_soon;
	client->daemon_ordinals = options->daemon_ordinals;
	pthread_mutex_init(&client->lock, NULL);
	pthread_cond_init(&client->janitor_wanted, NULL);
	pthread_cond_init(&client->fences_changed, NULL);
	fork_add_client(client);
	return 0;
}

int client_new(const tcopy_connect_options *options, tcopy_client **clientp, struct error *error)
{
	tcopy_client *client;
	int r;

	if (fork_exclude(error) < 0)
		return -1;
	client = calloc(1, sizeof(*client));
	if ((client ? client_init(client, options, error) : error_no_memory(error)) < 0) {
		fork_allow();
		free(client);
		return -1;
	}
	fork_allow();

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

	client_stop_janitor(client);
	client_free(client);
}

const char *tcopy_socket(const tcopy_client *client)
{
	return client ? client->link.address.socket.sun_path : NULL;
}

/* The connection may outlast the client, and even its closing would reach the daemon only later. */
static void leave(tcopy_client *client)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Leave message = TCOPY__LEAVE__INIT;
	struct patience patience = { .deadline_ms = now_ms() + LEAVE_TIMEOUT_MS };
	struct exchange exchange = { .connection = link_connection(&client->link) };
	struct error ignored;

	if (!exchange.connection)
		return;

	WIRE_SET_REQUEST(&request, LEAVE, leave, &message);
	patience_push(&patience);
	link_finish(&client->link, &exchange,
	            link_start(&client->link, &request, &exchange, &ignored), &ignored);
	patience_pop();
}

void tcopy_leave(tcopy_client *client)
{
	if (!client)
		return;

	imports_stop_caching(client);
	if (atomic_exchange(&client->has_presence, false))
		leave(client);
}

void tcopy_disconnect(tcopy_client *client)
{
	struct error they_stay_parked;

	if (!client)
		return;

	fences_end(client);
	parking_release(&they_stay_parked);
	handles_delete_all(client);
	tcopy_leave(client);
	client_unref(client);
}
