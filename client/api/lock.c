#include "client/api/lock.h"

#include <stdlib.h>
#include <utlist.h>

#include "client/api/api.h"
#include "client/copy/fence.h"
#include "client/link/wait.h"
#include "client/memory/parking.h"

/* A daemon that is slower than this releases the lock all the same, only later. */
#define RELEASE_MS 500

struct tcopy_lock {
	tcopy_client *client;
	uint64_t connection, request; /* that hold it */
	uint64_t n_fences;            /* that the client had started before */
	tcopy_lock *prev, *next;      /* of the client; unset in a forked child */
	bool is_callers;              /* not the library's own */
	char name[];
};

static int refuse_as_lost(const tcopy_lock *lock, struct error *error)
{
	return error_set(error, ERROR_CONFLICT,
	                 "the lock on %s ended with the daemon, and another process may have taken "
	                 "it since: release it, take it again and start over",
	                 text_quote(lock->name).chars);
}

int locks_guard(tcopy_client *client, const char *name, struct exchange *exchange,
                struct error *error)
{
	const tcopy_lock *lock;
	int r = 0;

	if (!client->has_presence)
		return 0;

	link_poll(&client->link);
	pthread_mutex_lock(&client->lock);
	DL_FOREACH(client->locks, lock) {
		if (strcmp(lock->name, name) != 0)
			continue;
		exchange->connection = lock->connection;
		if (lock->connection != link_connection(&client->link))
			r = refuse_as_lost(lock, error);
	}
	pthread_mutex_unlock(&client->lock);
	return r;
}

static int ask(tcopy_lock *lock, bool wait, struct error *error)
{
	struct link *link = &lock->client->link;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Lock message = TCOPY__LOCK__INIT;
	struct exchange exchange = { 0 };
	int r;

	message.name = wire_from_string(lock->name);
	message.wait = wait;
	WIRE_SET_REQUEST(&request, LOCK, lock, &message);
	if (wait) {
		r = wait_in_queue(link, &request, TCOPY__REPLY__KIND__NOT_SET, &exchange, error);
	} else {
		r = link_call(link, &request, TCOPY__REPLY__KIND__NOT_SET, &exchange, error);
		if (r < 0 &&
		    !(exchange.reply && exchange.reply->kind_case == TCOPY__REPLY__KIND_ERROR))
			wait_call_off(link, request.id);
	}
	lock->connection = exchange.answered_on;
	lock->request = request.id;
	exchange_deinit(link, &exchange);
	return r;
}

/* A try that does not wait gets a free lock however short the time, and names the holder. */
static int acquire_from_one_daemon(tcopy_lock *lock, const struct long_wait *wait,
                                   struct error *error)
{
	int r = ask(lock, false, error);

	if (r == 0 || error->code != ERROR_TIMEOUT || !long_wait_has_time(wait))
		return r;
	r = ask(lock, true, error);
	return r < 0 && error->code == ERROR_TIMEOUT ? ask(lock, false, error) : r;
}

static int acquire(tcopy_lock *lock, const tcopy_lock_options *options, struct error *error)
{
	struct long_wait wait;
	int r;

	lock->client->has_presence = true;
	long_wait_begin(&wait, options->timeout_ms, options->progress, options->context);
	do
		r = acquire_from_one_daemon(lock, &wait, error);
	while (r < 0 && long_wait_outlasts_restart(&wait, error));
	patience_pop();
	return r;
}

static int lock_new(tcopy_client *client, const char *name, const tcopy_lock_options *options,
                    bool is_callers, tcopy_lock **lockp, struct error *error)
{
	tcopy_lock *lock = calloc(1, sizeof(*lock) + strlen(name) + 1);

	if (!lock)
		return error_no_memory(error);
	lock->client = client;
	lock->is_callers = is_callers;
	memcpy(lock->name, name, strlen(name));
	if (acquire(lock, options, error) < 0) {
		free(lock);
		return -1;
	}

	client_ref(client);
	pthread_mutex_lock(&client->lock);
	lock->n_fences = client->n_fences;
	DL_APPEND(client->locks, lock);
	pthread_mutex_unlock(&client->lock);
	*lockp = lock;
	return 0;
}

tcopy_status tcopy_lock_acquire(tcopy_client *client, const char *name,
                                const tcopy_lock_options *options, tcopy_lock **lock)
{
	tcopy_lock_options chosen;
	struct error error;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    api_require(lock, &error) < 0 || api_read_struct(&chosen, options, &error) < 0 ||
	    timeout_check(chosen.timeout_ms, &error) < 0)
		return api_return(-1, &error);
	return api_return(lock_new(client, name, &chosen, true, lock, &error), &error);
}

int lock_acquire_for_library(tcopy_client *client, const char *name,
                             const tcopy_lock_options *options, tcopy_lock **lockp,
                             struct error *error)
{
	return lock_new(client, name, options, false, lockp, error);
}

bool locks_caller_holds(tcopy_client *client, const char *name)
{
	const tcopy_lock *lock;
	bool holds = false;

	pthread_mutex_lock(&client->lock);
	DL_FOREACH(client->locks, lock)
		holds |= lock->is_callers && strcmp(lock->name, name) == 0;
	pthread_mutex_unlock(&client->lock);
	return holds;
}

void locks_after_fork(tcopy_client *client)
{
	for (tcopy_lock *lock = client->locks; lock; lock = lock->next)
		lock->prev = NULL;
	client->locks = NULL;
}

/* The next holder must find this one's work done. The lock goes even if that is given up on. */
static int release(const tcopy_lock *lock, struct error *error)
{
	struct patience patience = { .deadline_ms = now_ms() + RELEASE_MS };
	struct exchange exchange = { .connection = lock->connection };
	Tcopy__Release message = TCOPY__RELEASE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	struct link *link = &lock->client->link;
	int settled = fences_await_since(lock->client, lock->n_fences, error) < 0
	                      ? -1
	                      : parking_release(error);
	bool before = parking_keep(true);
	struct error cause;
	int r;

	message.request = lock->request;
	WIRE_SET_REQUEST(&request, RELEASE, release, &message);
	patience_push(&patience);
	r = settled < 0 ? -1 : link_await_abandoned(link, &cause);
	if (r < 0)
		link_tell(link, &request, lock->connection);
	else
		r = link_finish(link, &exchange, link_start(link, &request, &exchange, &cause),
		                &cause);
	patience_pop();
	parking_keep(before);

	if (settled < 0)
		return -1;
	if (r < 0 && cause.code == ERROR_DISCONNECTED)
		return refuse_as_lost(lock, error);
	if (r < 0 && cause.code != ERROR_TIMEOUT) {
		*error = cause;
		return -1;
	}
	return 0;
}

tcopy_status tcopy_unlock(tcopy_lock *lock)
{
	struct error error;
	bool is_inherited;
	int r = 0;

	if (!lock)
		return TCOPY_OK;

	pthread_mutex_lock(&lock->client->lock);
	is_inherited = !lock->prev;
	if (!is_inherited)
		DL_DELETE(lock->client->locks, lock);
	pthread_mutex_unlock(&lock->client->lock);
	if (!is_inherited)
		r = release(lock, &error);
	client_unref(lock->client);
	free(lock);
	return api_return(r, &error);
}

void tcopy_lock_release(tcopy_lock *lock)
{
	tcopy_unlock(lock);
}
