/* Advisory locks on names. */
#include <stdlib.h>

#include "client/lib/wait.h"

struct tcopy_lock {
	tcopy_client *client;
	uint64_t request; /* that holds it */
};

static int acquire_from_one_daemon(tcopy_lock *lock, const char *name,
                                   const struct patience *patience, struct error *error)
{
	struct link *link = &lock->client->link;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Lock message = TCOPY__LOCK__INIT;
	int r;

	/*
	 * A try that does not wait gets a free lock however short the time, and names the
	 * holder.
	 */
	lock->client->has_presence = true;
	message.name = wire_from_string(name);
	WIRE_SET_REQUEST(&request, LOCK, lock, &message);
	r = link_command(link, &request, error);
	if (r < 0 && error->code == ERROR_TIMEOUT && now_ms() < patience->deadline_ms) {
		struct exchange exchange = { 0 };

		message.wait = true;
		r = wait_in_queue(link, &request, TCOPY__REPLY__KIND__NOT_SET, &exchange, patience,
		                  error);
		exchange_deinit(link, &exchange);
		message.wait = false;
		if (r < 0 && error->code == ERROR_TIMEOUT)
			r = link_command(link, &request, error);
	}
	lock->request = request.id;
	return r;
}

static int acquire(tcopy_lock *lock, const char *name, const tcopy_lock_options *options,
                   struct error *error)
{
	struct patience patience = { deadline_after(options->timeout_ms), options->progress,
		                     options->context, options->timeout_ms == 0 };

	while (wait_for_daemon(&lock->client->link, &patience, error) < 0 ||
	       acquire_from_one_daemon(lock, name, &patience, error) < 0)
		if (!patience_outlasts_restart(&patience, error))
			return -1;
	return 0;
}

tcopy_status tcopy_lock_acquire(tcopy_client *client, const char *name,
                                const tcopy_lock_options *options, tcopy_lock **lock)
{
	tcopy_lock_options chosen;
	struct error error;
	tcopy_lock *made;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    api_require(lock, &error) < 0 || api_read_struct(&chosen, options, &error) < 0 ||
	    timeout_check(chosen.timeout_ms, &error) < 0)
		return api_return(-1, &error);

	made = calloc(1, sizeof(*made));
	if (!made)
		return api_return(error_no_memory(&error), &error);
	made->client = client;
	if (acquire(made, name, &chosen, &error) < 0) {
		free(made);
		return api_return(-1, &error);
	}

	client_ref(client);
	*lock = made;
	return TCOPY_OK;
}

void tcopy_lock_release(tcopy_lock *lock)
{
	if (!lock)
		return;

	wait_release(&lock->client->link, lock->request, true);
	client_unref(lock->client);
	free(lock);
}
