/*
 * A client's locks are held from before its Clone is sent until the fork is over, so whatever is in
 * the child's tables is in the daemon's copy too. What the parent's other threads were using at
 * that moment stays held until the child exits.
 */
#include "client/api/fork.h"

#include <errno.h>
#include <utlist.h>

#include "client/api/lock.h"
#include "client/channel/member.h"
#include "client/link/clone.h"
#include "client/memory/devices.h"
#include "client/memory/import.h"
#include "client/memory/mapping.h"
#include "client/memory/parking.h"
#include "src/device/host/host.h"

static int install_result;

static void before_fork(void)
{
	tcopy_client *client;

	members_lock();
	clients_lock();
	mappings_lock();
	DL_FOREACH(clients_first(), client) {
		pthread_mutex_lock(&client->lock);
		link_before_fork(&client->link);
	}
}

static void after_fork_in_parent(void)
{
	int fork_errno = errno;
	tcopy_client *client;

	DL_FOREACH(clients_first(), client) {
		link_after_fork_in_parent(&client->link);
		if (link_poll(&client->link))
			janitor_wake(&client->janitor);
		pthread_mutex_unlock(&client->lock);
	}
	mappings_unlock();
	clients_unlock();
	members_unlock();
	errno = fork_errno;
}

static void inherit(tcopy_client *client)
{
	link_after_fork_in_child(&client->link, client->n_leases > 0);
	host_device_after_fork(client->host);
	pthread_cond_init(&client->fences_changed, NULL);
	client->sent = client->deferred = (struct fence_queue){ 0 };
	client->n_inherited_fences = client->n_fences;
	client->n_runners = client->n_idle_runners = 0;
	client->has_presence = false;
	locks_after_fork(client);
	janitor_suspend_after_fork(&client->janitor);
	pthread_mutex_unlock(&client->lock);
}

static void after_fork_in_child(void)
{
	tcopy_client *client;

	members_after_fork();
	members_unlock();
	devices_after_fork();
	DL_FOREACH(clients_first(), client)
		inherit(client);
	mappings_unlock();
	clients_unlock();

	parking_after_fork();
	DL_FOREACH(clients_first(), client) {
		imports_drop_idle(client);
		link_poll(&client->link);
		janitor_resume_after_fork(&client->janitor);
	}
}

static void install(void)
{
	install_result = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int fork_install_handlers(struct error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install);
	if (install_result != 0)
		return error_errno(error, install_result, "cannot prepare for fork");
	return 0;
}
