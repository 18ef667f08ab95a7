/* Watch, lock, release and leave. A wait ends with its session, and so need not hold that. */
#include <stdlib.h>

#include "daemon/requests/handlers.h"
#include "daemon/store/session_chores.h"

struct wait_call {
	struct wait wait;
	struct call call;
};

static void answer(struct wait *wait, uint64_t version, const struct error *failure)
{
	const struct call *call = &CONTAINER_OF(wait, struct wait_call, wait)->call;

	if (failure)
		call_fail(call, failure);
	else if (wait->is_lock)
		call_succeed(call);
	else
		call_reply_with_version(call, version);
}

static int wait_new(const struct call *call, struct wait **waitp, struct error *error)
{
	struct wait_call *made = malloc(sizeof(*made));

	if (!made)
		return error_no_memory(error);

	*made = (struct wait_call){ { .id = call->id, .answer = answer }, *call };
	*waitp = &made->wait;
	return 0;
}

/* A channel that can be read counts as the version 1. */
static uint64_t find_version(struct store *store, const char *name, bool is_channel)
{
	const struct channel *channel;

	if (!is_channel)
		return names_version(&store->names, name);
	channel = channels_find(&store->channels, name);
	return channel && channel->is_open_to_readers;
}

int request_watch(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct store *store = &call->daemon->store;
	struct wire_text name;
	struct wait *wait;
	uint64_t version;

	if (wire_to_name(request->watch->name, &name, error) < 0)
		return -1;
	version = find_version(store, name.chars, request->watch->channel);
	if (version > request->watch->newer_than) {
		call_reply_with_version(call, version);
		return 0;
	}

	if (wait_new(call, &wait, error) < 0)
		return -1;
	return waits_watch(&call->session->waits,
	                   request->watch->channel ? &store->channels.queues : &store->queues,
	                   name.chars, request->watch->newer_than, wait, error);
}

int request_lock(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct wire_text name;
	struct wait *wait;

	if (wire_to_name(request->lock->name, &name, error) < 0 || wait_new(call, &wait, error) < 0)
		return -1;
	return waits_lock(&call->session->waits, &call->daemon->store.queues, name.chars,
	                  request->lock->wait, wait, error);
}

int request_release(const struct call *call, const Tcopy__Request *request,
                    struct error *error UNUSED)
{
	waits_end(&call->session->waits, request->release->request);
	call_succeed(call);
	return 0;
}

static void reply_with_nothing(const struct paused_call *paused)
{
	call_succeed(&paused->call);
}

int request_leave(const struct call *call, const Tcopy__Request *request UNUSED,
                  struct error *error)
{
	struct paused_call *paused = call_pause(call, reply_with_nothing, error);

	if (paused && session_leave(call->session, &paused->waiter, error) < 0)
		paused->waiter.done(&paused->waiter, error);
	return paused ? 0 : -1;
}
