/*
 * A client's locks are held from before its Clone is sent until the fork is over, so whatever is in
 * the child's tables is in the daemon's copy too. What the parent's other threads were using at
 * that moment stays held until the child exits.
 */
#include "client/lib/fork.h"

#include <errno.h>
#include <utlist.h>

#include "client/lib/devices.h"
#include "client/lib/import.h"
#include "client/lib/lock.h"
#include "client/lib/mapping.h"
#include "client/lib/parking.h"
#include "src/device/host/host.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tcopy_client *clients;
static int install_result;

static void before_fork(void)
{
	tcopy_client *client;

	pthread_mutex_lock(&lock);
	mappings_lock();
	DL_FOREACH(clients, client) {
		pthread_mutex_lock(&client->lock);
		link_before_fork(&client->link);
	}
}

static void after_fork_in_parent(void)
{
	int fork_errno = errno;
	tcopy_client *client;

	DL_FOREACH(clients, client) {
		link_after_fork_in_parent(&client->link);
		if (link_poll(&client->link))
			client_wake_janitor(client);
		pthread_mutex_unlock(&client->lock);
	}
	mappings_unlock();
	pthread_mutex_unlock(&lock);
	errno = fork_errno;
}

/* With chores pending, no janitor starts: the child may exec next, or enter a namespace. */
static void inherit(tcopy_client *client)
{
	link_after_fork_in_child(&client->link);
	host_device_after_fork(client->host);
	pthread_cond_init(&client->fences_changed, NULL);
	pthread_cond_init(&client->janitor_wanted, NULL);
	client->sent_fences = client->deferred_fences = NULL;
	client->n_inherited_fences = client->n_fences;
	client->n_runners = client->n_idle_runners = 0;
	client->has_presence = false;
	locks_after_fork(client);
	client->has_janitor = false;
	client->has_chores = true;
	pthread_mutex_unlock(&client->lock);
}

static void after_fork_in_child(void)
{
	tcopy_client *client;

	devices_after_fork();
	DL_FOREACH(clients, client)
		inherit(client);
	mappings_unlock();
	pthread_mutex_unlock(&lock);

	parking_after_fork();
	DL_FOREACH(clients, client) {
		imports_drop_idle(client);
		link_poll(&client->link);
		client->has_chores = false;
	}
}

static void install(void)
{
	install_result = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int fork_exclude(struct error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install);
	if (install_result != 0)
		return error_errno(error, install_result, "cannot prepare for fork");
	pthread_mutex_lock(&lock);
	return 0;
}

void fork_allow(void)
{
	pthread_mutex_unlock(&lock);
}

void fork_add_client(tcopy_client *client)
{
	DL_APPEND(clients, client);
}

void fork_remove_client(tcopy_client *client)
{
	pthread_mutex_lock(&lock);
	DL_DELETE(clients, client);
	pthread_mutex_unlock(&lock);
}
