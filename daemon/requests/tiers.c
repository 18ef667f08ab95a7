/* Open, prefetch and evict: the requests that may move a name. */
#include <stdlib.h>

#include "daemon/requests/handlers.h"
#include "daemon/tiers/ascent.h"

/* An open whose name is not at home. Like any wait, it ends with its session. */
struct open_call {
	struct wait wait;
	struct call call;
	bool writable;
	uint64_t newer_than;
	char name[];
};

struct evict_call {
	struct waiter waiter;
	struct call call;
	enum tier to;
	bool is_own_move; /* that it waits for */
	struct wire_text name;
};

/* Returns 1 if the name is not at home. */
static int try_open(const struct call *call, const char *name, bool writable, uint64_t newer_than,
                    struct error *error)
{
	struct grant grant;
	int r = store_open(&call->daemon->store, name, &call->session->peer, writable, newer_than,
	                   &grant, error);

	return r != 0 ? r : call_reply_with_bundle(call, &grant, error);
}

/* The name is at home now, or has been published again or deleted. */
static void on_arrived(struct wait *wait, uint64_t version UNUSED, const struct error *failure)
{
	const struct open_call *open = CONTAINER_OF(wait, struct open_call, wait);
	struct error error = { ERROR_CONFLICT, "the name has left memory again" };

	if (failure ||
	    try_open(&open->call, open->name, open->writable, open->newer_than, &error) != 0)
		call_fail(&open->call, failure ? failure : &error);
}

static int await_arrival(const struct call *call, const Tcopy__Open *message, const char *name,
                         struct error *error)
{
	struct open_call *open = malloc(sizeof(*open) + strlen(name) + 1);
	struct store *store = &call->daemon->store;

	if (!open)
		return error_no_memory(error);

	*open = (struct open_call){ { .id = call->id, .answer = on_arrived },
		                    *call,
		                    message->writable != 0,
		                    message->newer_than };
	memcpy(open->name, name, strlen(name) + 1);
	if (waits_watch(&call->session->waits, &store->arrivals, name, 0, &open->wait, error) < 0)
		return -1;
	ascent_start(&call->daemon->tiers.movers, names_get(&store->names, name), "for an open");
	return 0;
}

int request_open(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const Tcopy__Open *open = request->open;
	struct wire_text name;
	int r;

	if (wire_to_name(open->name, &name, error) < 0)
		return -1;
	r = try_open(call, name.chars, open->writable, open->newer_than, error);
	if (r <= 0)
		return r;
	return call_check_reads_manifests(call, error) < 0
	               ? -1
	               : await_arrival(call, open, name.chars, error);
}

int request_prefetch(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct store *store = &call->daemon->store;
	struct wire_text name;
	struct grant unwanted;
	int r;

	if (wire_to_name(request->prefetch->name, &name, error) < 0)
		return -1;
	r = store_open(store, name.chars, &call->session->peer, false, 0, &unwanted, error);
	if (r < 0)
		return -1;
	if (r > 0)
		ascent_start(&call->daemon->tiers.movers, names_get(&store->names, name.chars),
		             "for a prefetch");
	call_succeed(call);
	return 0;
}

static bool is_low_enough(const struct name *name, enum tier to)
{
	return !name->bundle || (to == TIER_HOST && !bundle_is_on(name->bundle, NULL));
}

/* Returns 1 if its waiter will be done, and it must then look again. */
static int try_evict(struct evict_call *evict, struct error *error)
{
	struct daemon *daemon = evict->call.daemon;
	struct name *name;

	if (store_find(&daemon->store, evict->name.chars, &name, error) < 0 ||
	    name_check_owner(name->version, evict->call.session->peer.uid, error) < 0)
		return -1;
	if (name->version->move) {
		DL_APPEND(name->version->move->waiters, &evict->waiter);
		return 1;
	}
	if (is_low_enough(name, evict->to))
		return 0;
	if ((evict->to == TIER_DISK && store_check_folder(&daemon->store, error) < 0) ||
	    bundle_check_movable(name->bundle, name->publisher->uid, error) < 0)
		return error_prefix(error, "cannot evict %s", text_quote(name->chars).chars);

	evict->is_own_move = true;
	descent_start(&daemon->tiers.movers, name,
	              (struct descent){ evict->to, TIER_HOME, "on request" }, &evict->waiter);
	return 1;
}

static void go_on(struct waiter *waiter, const struct error *failure)
{
	struct evict_call *evict = CONTAINER_OF(waiter, struct evict_call, waiter);
	struct error error;
	int r = 0;

	if (!evict->is_own_move) {
		r = try_evict(evict, &error);
		failure = r < 0 ? &error : NULL;
	}
	if (r > 0)
		return;

	if (failure)
		call_fail(&evict->call, failure);
	else
		call_succeed(&evict->call);
	session_release(evict->call.session);
	free(evict);
}

int request_evict(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct evict_call *evict = malloc(sizeof(*evict));

	if (!evict)
		return error_no_memory(error);

	*evict = (struct evict_call){ { .done = go_on },
		                      *call,
		                      .to = request->evict->to_host ? TIER_HOST : TIER_DISK };
	if (wire_to_name(request->evict->name, &evict->name, error) < 0) {
		free(evict);
		return -1;
	}
	session_hold(call->session);
	go_on(&evict->waiter, NULL);
	return 0;
}
