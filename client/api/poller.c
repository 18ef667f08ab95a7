/*
 * Waits that have no thread. Whichever thread sees an answer or the end of a copy rings the wait's
 * alarm, which queues it. If none reads a link, the poller does, since its descriptor covers the
 * socket too. So a wait is moved on only inside the poller's own calls.
 *
 * The locks are taken in this order: the poller's, a client's, a link's, and the queue's.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/api/api.h"
#include "client/copy/fence.h"
#include "client/link/readiness.h"
#include "client/link/wait.h"
#include "client/memory/parking.h"
#include "client/objects/opening.h"

/* A client that has waits. The poller holds it. */
struct source {
	tcopy_client *client;
	size_t n_waits;
	size_t n_listening; /* of those, the ones that need its link read */
	struct source *prev, *next;
};

struct wait {
	struct table_link link;
	uint64_t tag;
	tcopy_poller *poller;
	struct source *source;
	tcopy_fence *fence; /* NULL for an open */
	struct opening opening;
	struct alarm at_end, at_leave;

	/* Under the queue's lock. */
	bool is_queued;
	struct wait *prev, *next;
};

struct tcopy_poller {
	pid_t pid;
	pthread_mutex_t lock; /* for all but the queue */
	struct readiness readiness;
	struct table waits;
	struct source *sources;

	pthread_mutex_t queue_lock;
	struct wait *queue; /* of those to move on; the bell is ringing unless it is empty */
};

/* A child shares the descriptors with its parent, and must neither ring nor silence them. */
static bool is_inherited(const tcopy_poller *poller)
{
	return poller->pid != getpid();
}

static void enqueue(struct wait *wait)
{
	tcopy_poller *poller = wait->poller;

	if (is_inherited(poller))
		return;

	pthread_mutex_lock(&poller->queue_lock);
	if (!poller->queue)
		readiness_ring(&poller->readiness);
	if (!wait->is_queued)
		DL_APPEND(poller->queue, wait);
	wait->is_queued = true;
	pthread_mutex_unlock(&poller->queue_lock);
}

/* With a NULL @wait, the first. Returns the one that it has taken out, if any. */
static struct wait *dequeue(tcopy_poller *poller, struct wait *wait)
{
	pthread_mutex_lock(&poller->queue_lock);
	wait = wait ? wait : poller->queue;
	if (wait && wait->is_queued) {
		DL_DELETE(poller->queue, wait);
		wait->is_queued = false;
		if (!poller->queue)
			readiness_silence(&poller->readiness);
	}
	pthread_mutex_unlock(&poller->queue_lock);
	return wait;
}

static void on_end(struct alarm *alarm)
{
	enqueue(CONTAINER_OF(alarm, struct wait, at_end));
}

static void on_leave(struct alarm *alarm)
{
	enqueue(CONTAINER_OF(alarm, struct wait, at_leave));
}

static bool is_listening(const struct wait *wait)
{
	return !wait->fence || fence_needs_reader(wait->fence);
}

static int join_source(struct wait *wait, tcopy_client *client, struct error *error)
{
	struct source *source;

	DL_SEARCH_SCALAR(wait->poller->sources, source, client, client);
	if (!source) {
		source = calloc(1, sizeof(*source));
		if (!source)
			return error_no_memory(error);
		source->client = client_ref(client);
		DL_APPEND(wait->poller->sources, source);
	}
	source->n_waits++;
	source->n_listening += is_listening(wait);
	wait->source = source;
	return 0;
}

static void wait_free(struct wait *wait)
{
	struct source *source = wait->source;
	tcopy_poller *poller = wait->poller;

	link_clear_alarm(&source->client->link, &wait->at_end);
	link_clear_alarm(&source->client->link, &wait->at_leave);
	source->n_listening -= is_listening(wait);
	if (wait->fence)
		fence_free(wait->fence);
	else
		opening_deinit(&wait->opening);
	if (!is_inherited(poller))
		dequeue(poller, wait);
	table_remove(&poller->waits, &wait->link);
	free(wait);

	if (--source->n_waits == 0) {
		DL_DELETE(poller->sources, source);
		client_unref(source->client);
		free(source);
	}
}

/* @fence is NULL for an open, which the caller must then initialise. */
static struct wait *wait_new(tcopy_poller *poller, uint64_t tag, tcopy_client *client,
                             tcopy_fence *fence, struct error *error)
{
	struct wait *wait;

	if (table_find(&poller->waits, &tag, sizeof(tag))) {
		error_set(error, ERROR_INVALID_ARGUMENT,
		          "the poller has a wait with the tag %" PRIu64 " already", tag);
		return NULL;
	}
	wait = malloc(sizeof(*wait));
	if (!wait) {
		error_no_memory(error);
		return NULL;
	}

	*wait = (struct wait){ .tag = tag,
		               .poller = poller,
		               .fence = fence,
		               .at_end.ring = on_end,
		               .at_leave.ring = on_leave };
	if (table_add(&poller->waits, &wait->link, &wait->tag, sizeof(tag), error) == 0) {
		if (join_source(wait, client, error) == 0)
			return wait;
		table_remove(&poller->waits, &wait->link);
	}
	free(wait);
	return NULL;
}

/* Returns whether the wait has ended, and then fills @event. */
static bool advance(struct wait *wait, tcopy_event *event)
{
	tcopy_bundle *bundle = NULL;
	struct error error;
	int r;

	r = wait->fence ? fence_wait(wait->fence, &error)
	                : opening_advance(&wait->opening, &bundle, &error);
	if (r > 0) {
		readiness_wake_by(&wait->poller->readiness, wait->opening.wake_ms);
		return false;
	}

	*event = (tcopy_event){ wait->fence ? TCOPY_EVENT_FENCE : TCOPY_EVENT_OPEN,
		                api_return(r, &error), wait->tag, bundle };
	return true;
}

/* Queues the waits that have an answer, or whose time has come. */
static void look(tcopy_poller *poller)
{
	bool is_due = readiness_take(&poller->readiness);
	const struct source *source;

	DL_FOREACH(poller->sources, source)
		if (source->n_listening > 0)
			link_poll(&source->client->link);
	for (struct wait *wait = is_due ? table_first(&poller->waits) : NULL; wait;
	     wait = table_next(&wait->link)) {
		if (wait->fence)
			continue;
		if (wait->opening.wake_ms <= now_ms())
			enqueue(wait);
		else
			readiness_wake_by(&poller->readiness, wait->opening.wake_ms);
	}
}

static void listen_to_sources(tcopy_poller *poller)
{
	const struct source *source;

	DL_FOREACH(poller->sources, source)
		if (source->n_listening > 0)
			readiness_listen(&poller->readiness, &source->client->link);
}

static void find_event(tcopy_poller *poller, tcopy_event *event)
{
	struct wait *wait;

	while (event->kind == TCOPY_EVENT_NONE && (wait = dequeue(poller, NULL)))
		if (advance(wait, event))
			wait_free(wait);
}

static int check(const tcopy_poller *poller, struct error *error)
{
	if (api_require(poller, error) < 0)
		return -1;
	if (is_inherited(poller))
		return error_set(
			error, ERROR_UNSUPPORTED,
			"the poller was made before fork, and is the parent's: make another");
	return 0;
}

tcopy_status tcopy_poller_next(tcopy_poller *poller, tcopy_event *event)
{
	struct error error;
	bool kept_parked;

	if (check(poller, &error) < 0 || api_require(event, &error) < 0)
		return api_return(-1, &error);

	*event = (tcopy_event){ .kind = TCOPY_EVENT_NONE };
	kept_parked = parking_keep(true);
	pthread_mutex_lock(&poller->lock);
	find_event(poller, event);
	if (event->kind == TCOPY_EVENT_NONE) {
		look(poller);
		find_event(poller, event);
	}
	listen_to_sources(poller);
	pthread_mutex_unlock(&poller->lock);
	parking_keep(kept_parked);
	return TCOPY_OK;
}

tcopy_status tcopy_poller_add_fence(tcopy_poller *poller, tcopy_fence *fence, uint64_t tag)
{
	struct error error;
	struct wait *wait;

	/* This process's own parked mapping may be all that holds a loan. */
	if (check(poller, &error) < 0 || api_require(fence, &error) < 0 ||
	    (fence_is_loan(fence) && parking_release(&error) < 0))
		return api_return(-1, &error);

	pthread_mutex_lock(&poller->lock);
	wait = wait_new(poller, tag, fence_client(fence), fence, &error);
	if (wait) {
		fence_alarm_at_end(fence_ref(fence), &wait->at_end);
		listen_to_sources(poller);
	}
	pthread_mutex_unlock(&poller->lock);
	return api_return(wait ? 0 : -1, &error);
}

static int add_open(tcopy_poller *poller, tcopy_client *client, const char *name,
                    const tcopy_open_options *options, uint64_t tag, struct error *error)
{
	struct wait *wait = wait_new(poller, tag, client, NULL, error);

	if (!wait)
		return -1;
	if (opening_init(&wait->opening, client, name, options, &wait->at_end, error) < 0) {
		wait_free(wait);
		return -1;
	}

	link_set_alarm(&client->link, &wait->at_leave, &client->leave_alarms);
	enqueue(wait);
	return 0;
}

tcopy_status tcopy_poller_add_open(tcopy_poller *poller, tcopy_client *client, const char *name,
                                   const tcopy_open_options *options, uint64_t tag)
{
	tcopy_open_options chosen;
	struct error error;
	int r;

	/* A worker that only follows a name makes no other call that would release its old version.
	 */
	if (check(poller, &error) < 0 || api_require(client, &error) < 0 ||
	    api_check_name(name, &error) < 0 || api_read_struct(&chosen, options, &error) < 0 ||
	    timeout_check(chosen.timeout_ms, &error) < 0 || parking_release(&error) < 0)
		return api_return(-1, &error);

	pthread_mutex_lock(&poller->lock);
	r = add_open(poller, client, name, &chosen, tag, &error);
	pthread_mutex_unlock(&poller->lock);
	return api_return(r, &error);
}

void tcopy_poller_cancel(tcopy_poller *poller, uint64_t tag)
{
	struct wait *wait;

	if (!poller || is_inherited(poller))
		return;

	pthread_mutex_lock(&poller->lock);
	wait = table_find(&poller->waits, &tag, sizeof(tag));
	if (wait)
		wait_free(wait);
	pthread_mutex_unlock(&poller->lock);
}

int tcopy_poller_fd(const tcopy_poller *poller)
{
	return poller ? poller->readiness.fd : -1;
}

void tcopy_poller_free(tcopy_poller *poller)
{
	struct wait *wait;

	if (!poller)
		return;

	/* Only a fork in the middle of another thread's call leaves it locked, and maybe half
	 * changed. */
	if (pthread_mutex_trylock(&poller->lock) != 0) {
		readiness_deinit(&poller->readiness);
		return;
	}
	while ((wait = table_first(&poller->waits)))
		wait_free(wait);
	pthread_mutex_unlock(&poller->lock);
	readiness_deinit(&poller->readiness);
	free(poller);
}

tcopy_status tcopy_poller_create(tcopy_poller **poller)
{
	struct error error;
	tcopy_poller *made;

	if (api_require(poller, &error) < 0)
		return api_return(-1, &error);
	made = malloc(sizeof(*made));
	if (!made)
		return api_return(error_no_memory(&error), &error);

	*made = (tcopy_poller){ .pid = getpid(),
		                .lock = PTHREAD_MUTEX_INITIALIZER,
		                .queue_lock = PTHREAD_MUTEX_INITIALIZER };
	if (readiness_init(&made->readiness, &error) < 0) {
		tcopy_poller_free(made);
		return api_return(-1, &error);
	}
	*poller = made;
	return TCOPY_OK;
}
