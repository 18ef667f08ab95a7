#include "client/lib/client.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/lib/fence.h"
#include "client/lib/import.h"
#include "src/base/thread.h"
#include "src/device/host/host.h"

#define JANITOR_TICK_MS 20
/* A daemon answers only once it has started its GPUs. */
#define HELLO_TIMEOUT_MS 60000
#define LEAVE_TIMEOUT_MS 1000
#define MAX_THREADS 1024

/* It ticks while there are chores, and otherwise costs nothing. */
static void *janitor_main(void *argument)
{
	tcopy_client *client = argument;

	pthread_mutex_lock(&client->lock);
	while (!client->stopping) {
		int64_t due_ms = now_ms() + JANITOR_TICK_MS;
		struct timespec due = { due_ms / 1000, due_ms % 1000 * 1000000 };
		bool has_output;

		if (!client->has_chores) {
			pthread_cond_wait(&client->janitor_wanted, &client->lock);
			continue;
		}
		pthread_cond_clockwait(&client->janitor_wanted, &client->lock, CLOCK_MONOTONIC,
		                       &due);
		client->has_chores = false;
		pthread_mutex_unlock(&client->lock);

		link_poll(&client->link);
		imports_tidy(client);
		has_output = link_poll(&client->link);

		pthread_mutex_lock(&client->lock);
		client->has_chores |= has_output || client->idle_imports;
	}
	pthread_mutex_unlock(&client->lock);
	return NULL;
}

void client_wake_janitor(tcopy_client *client)
{
	if (!client->has_chores)
		pthread_cond_signal(&client->janitor_wanted);
	client->has_chores = true;
}

static int read_welcome(tcopy_client *client, const Tcopy__Welcome *welcome, struct error *error)
{
	if (welcome->version != PROTOCOL_VERSION)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "the daemon speaks protocol version %u, and this library %d",
		                 welcome->version, PROTOCOL_VERSION);

	client->n_daemon_gpus = MIN(welcome->n_gpus, ARRAY_SIZE(client->daemon_gpus));
	for (size_t i = 0; i < client->n_daemon_gpus; i++)
		if (wire_to_device_id(welcome->gpus[i], &client->daemon_gpus[i], error) < 0)
			return -1;
	error_set(&client->no_gpu, ERROR_NOT_FOUND, "the daemon has no GPU: %.*s",
	          (int)welcome->no_gpu_reason.len, wire_chars(welcome->no_gpu_reason));
	return 0;
}

static int greet(tcopy_client *client, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Hello hello = TCOPY__HELLO__INIT;
	struct exchange exchange = { 0 };
	int r;

	hello.version = PROTOCOL_VERSION;
	WIRE_SET_REQUEST(&request, HELLO, hello, &hello);
	r = link_start(&client->link, &request, &exchange, error);
	if (r == 0)
		r = link_wait(&client->link, &exchange, TCOPY__REPLY__KIND_WELCOME,
		              now_ms() + HELLO_TIMEOUT_MS, error);
	if (r == 0)
		r = read_welcome(client, exchange.reply->welcome, error);
	exchange_deinit(&client->link, &exchange);
	return r;
}

/* The janitor is not running. */
static void client_free(tcopy_client *client)
{
	imports_drop_idle(client);
	link_deinit(&client->link);
	if (client->host)
		client->host->ops->free(client->host);
	pthread_cond_destroy(&client->fences_changed);
	pthread_cond_destroy(&client->janitor_wanted);
	pthread_mutex_destroy(&client->lock);
	free(client);
}

static int client_new(const tcopy_connect_options *options, tcopy_client **clientp,
                      struct error *error)
{
	tcopy_client *client = calloc(1, sizeof(*client));

	if (!client)
		return error_no_memory(error);
	if (link_init(&client->link, options->socket, error) < 0) {
		free(client);
		return -1;
	}

	client->pid = getpid();
	client->n_refs = 1;
	client->daemon_ordinals = options->daemon_ordinals;
	pthread_mutex_init(&client->lock, NULL);
	pthread_cond_init(&client->janitor_wanted, NULL);
	pthread_cond_init(&client->fences_changed, NULL);
	if (greet(client, error) < 0 ||
	    host_device_new(MIN(options->n_threads, MAX_THREADS), &client->host, error) < 0 ||
	    thread_start("tcopy-janitor", janitor_main, client, &client->janitor, error) < 0) {
		client_free(client);
		return -1;
	}

	*clientp = client;
	return 0;
}

bool client_is_inherited(const tcopy_client *client)
{
	return client->pid != getpid();
}

int client_check(const tcopy_client *client, struct error *error)
{
	if (api_require(client, error) < 0)
		return -1;
	if (client_is_inherited(client))
		return error_set(error, ERROR_UNSUPPORTED,
		                 "this client belongs to process %d: after fork, connect again",
		                 client->pid);
	return 0;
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

	pthread_mutex_lock(&client->lock);
	client->stopping = true;
	pthread_cond_signal(&client->janitor_wanted);
	pthread_mutex_unlock(&client->lock);
	pthread_join(client->janitor, NULL);
	client_free(client);
}

tcopy_status tcopy_connect(const tcopy_connect_options *options, tcopy_client **client)
{
	tcopy_connect_options chosen;
	struct error error;

	if (api_require(client, &error) < 0 ||
	    api_read_struct(&chosen, sizeof(chosen), options, &error) < 0)
		return api_return(-1, &error);
	return api_return(client_new(&chosen, client, &error), &error);
}

/* The connection may outlast the client, and even its closing would reach the daemon only later. */
static void leave(tcopy_client *client)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Leave message = TCOPY__LEAVE__INIT;
	struct exchange exchange = { 0 };
	struct error ignored;

	WIRE_SET_REQUEST(&request, LEAVE, leave, &message);
	if (link_start(&client->link, &request, &exchange, &ignored) == 0)
		link_wait(&client->link, &exchange, TCOPY__REPLY__KIND__NOT_SET,
		          now_ms() + LEAVE_TIMEOUT_MS, &ignored);
	exchange_deinit(&client->link, &exchange);
}

void tcopy_disconnect(tcopy_client *client)
{
	if (!client || client_is_inherited(client))
		return;

	fences_drain(client);
	handles_delete_all(client);
	if (client->has_presence)
		leave(client);
	client_unref(client);
}
