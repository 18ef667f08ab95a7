#include "client/copy/fence.h"

#include <stdlib.h>
#include <utlist.h>

#include "client/copy/route.h"
#include "client/copy/run.h"
#include "client/memory/parking.h"
#include "src/base/thread.h"

/* The client's lock covers the count, the queues and a deferred fence's result. */
struct tcopy_fence {
	tcopy_client *client;
	unsigned n_refs; /* the user's, its queue's, and those of threads that wait for it */
	uint64_t serial;
	struct copy_list copies;
	struct ticket ticket;
	struct exchange exchange; /* if it is not deferred */
	struct alarm *alarms;     /* if it is; under the link's lock */
	bool is_loan;             /* it ends when lent memory is returned */
	bool has_ticket;
	bool is_deferred;
	bool is_ready; /* no earlier fence in its queue shares a storage with it */
	bool is_running;
	bool is_done;
	struct error failure; /* its code is set if it failed */
	tcopy_fence *prev, *next;
};

static void unref_locked(tcopy_fence *fence)
{
	if (--fence->n_refs > 0)
		return;

	exchange_deinit(&fence->client->link, &fence->exchange);
	copy_list_deinit(&fence->copies);
	free(fence);
}

static void on_turn(struct ticket *ticket)
{
	CONTAINER_OF(ticket, tcopy_fence, ticket)->is_ready = true;
}

static int issue_ticket_locked(struct fence_queue *queue, tcopy_fence *fence, struct error *error)
{
	fence->ticket.start = on_turn;
	if (order_prepare(&queue->order, error) < 0 ||
	    order_enter(&queue->order, &fence->ticket, fence->copies.storages,
	                fence->copies.n_storages, error) < 0)
		return -1;

	fence->has_ticket = true;
	return 0;
}

/*
 * The daemon orders the sent copies, so those need tickets only once a caller asks about a storage.
 * The fences that have none are always the last in their queue.
 */
static int issue_missing_tickets_locked(struct fence_queue *queue, struct error *error)
{
	tcopy_fence *fence = queue->fences->prev;

	while (fence != queue->fences && !fence->has_ticket)
		fence = fence->prev;
	for (; fence; fence = fence->next)
		if (!fence->has_ticket && issue_ticket_locked(queue, fence, error) < 0)
			return -1;
	return order_prepare(&queue->order, error);
}

static void enqueue_locked(struct fence_queue *queue, tcopy_fence *fence)
{
	fence->n_refs++;
	DL_APPEND(queue->fences, fence);
}

/* The queue's reference becomes the caller's. */
static void dequeue_locked(struct fence_queue *queue, tcopy_fence *fence)
{
	fence->is_done = true;
	if (fence->has_ticket)
		order_leave(&queue->order, &fence->ticket);
	DL_DELETE(queue->fences, fence);
}

static void finish_locked(struct fence_queue *queue, tcopy_fence *fence)
{
	dequeue_locked(queue, fence);
	unref_locked(fence);
}

/* The fences that a caller waits for, among those with a serial below @before. */
struct awaited {
	const uint64_t *storages; /* those on any of these; if NULL, those above @after */
	size_t n_storages;
	uint64_t after;
	uint64_t before;
};

static struct awaited awaited_by(const struct copy_list *copies, uint64_t before)
{
	return (struct awaited){ copies->storages, copies->n_storages, 0, before };
}

/* Gives one of the awaited fences, or NULL. It drops from @awaited the storages that have none. */
static int find_awaited_locked(struct fence_queue *queue, struct awaited *awaited,
                               tcopy_fence **fencep, struct error *error)
{
	tcopy_fence *fence = queue->fences ? queue->fences->prev : NULL;

	if (!fence || !awaited->storages) {
		while (fence &&
		       (fence->serial <= awaited->after || fence->serial >= awaited->before))
			fence = fence == queue->fences ? NULL : fence->prev;
		*fencep = fence;
		return 0;
	}
	if (issue_missing_tickets_locked(queue, error) < 0)
		return -1;

	for (; awaited->n_storages > 0; awaited->storages++, awaited->n_storages--) {
		struct ticket *first = order_first(&queue->order, *awaited->storages);

		*fencep = first ? CONTAINER_OF(first, tcopy_fence, ticket) : NULL;
		if (*fencep && (*fencep)->serial < awaited->before)
			return 0;
	}
	*fencep = NULL;
	return 0;
}

/* A copy's own failure is not one here: that is its fence's to report. */
static int wait_for_sent_locked(tcopy_client *client, struct awaited awaited, struct error *error)
{
	tcopy_fence *fence;
	int r = 0;

	while (r == 0 && (r = find_awaited_locked(&client->sent, &awaited, &fence, error)) == 0 &&
	       fence) {
		fence->n_refs++;
		pthread_mutex_unlock(&client->lock);
		r = link_await_end(&client->link, &fence->exchange, 0, error);
		pthread_mutex_lock(&client->lock);
		if (r == 0 && !fence->is_done) {
			dequeue_locked(&client->sent, fence);
			fence->n_refs--;
		}
		unref_locked(fence);
	}
	return r;
}

/* Sleeps until some fence has changed, and may wake early. */
static int wait_for_change_locked(tcopy_client *client, struct waiting *waiting,
                                  struct error *error)
{
	int r;

	thread_wait_until(&client->fences_changed, &client->lock, waiting->wake_ms);
	pthread_mutex_unlock(&client->lock);
	r = waiting_go_on(waiting, error);
	pthread_mutex_lock(&client->lock);
	return r;
}

static int wait_for_deferred_locked(tcopy_client *client, struct awaited awaited,
                                    struct error *error)
{
	struct waiting waiting = { 0 };
	tcopy_fence *fence;
	int r = 0;

	if (client->deferred.fences)
		waiting = waiting_begin(0);
	while (r == 0 &&
	       (r = find_awaited_locked(&client->deferred, &awaited, &fence, error)) == 0 && fence)
		r = wait_for_change_locked(client, &waiting, error);
	return r;
}

/* The caller takes no ticket, so that its wait holds up no other thread's copies. */
static int wait_for_earlier(tcopy_client *client, struct awaited awaited, bool sent_ones_too,
                            struct error *error)
{
	int r;

	pthread_mutex_lock(&client->lock);
	awaited.before = client->n_fences + 1;
	r = wait_for_deferred_locked(client, awaited, error);
	if (r == 0 && sent_ones_too)
		r = wait_for_sent_locked(client, awaited, error);
	pthread_mutex_unlock(&client->lock);
	return r;
}

void fences_forget_answered_locked(tcopy_client *client)
{
	while (client->sent.fences &&
	       link_has_answered(&client->link, &client->sent.fences->exchange))
		finish_locked(&client->sent, client->sent.fences);
}

static int start_routed(struct copy_list *copies, tcopy_fence **fencep, struct error *error);

/* Its call has failed or given up, but the stream will run it, so it keeps its memory and its turn.
 */
static void leave_to_runner(struct copy_list *copies)
{
	struct copy_list taken = *copies;
	struct error then_it_is_never_released;
	tcopy_fence *fence;

	*copies = (struct copy_list){ 0 };
	if (start_routed(&taken, &fence, &then_it_is_never_released) == 0)
		fence_free(fence);
}

int fence_run_in_order(struct copy_list *copies, struct error *error)
{
	int r;

	if (route_choose(copies, true, error) < 0 ||
	    wait_for_earlier(copies->client, awaited_by(copies, 0), copy_list_runs_here(copies),
	                     error) < 0)
		return -1;

	r = copies->route == ROUTE_STREAM ? copy_list_queue(copies, error) : 0;
	if (r == 0)
		r = copy_list_run(copies, error);
	if (copies->is_queued)
		leave_to_runner(copies);
	return r;
}

bool fences_are_pending(tcopy_client *client)
{
	bool are_pending;

	pthread_mutex_lock(&client->lock);
	are_pending = client->sent.fences || client->deferred.fences;
	pthread_mutex_unlock(&client->lock);
	return are_pending;
}

int fences_await_storages(tcopy_client *client, const uint64_t *storages, size_t count,
                          struct error *error)
{
	struct awaited awaited = { .storages = storages, .n_storages = count };

	return count > 0 ? wait_for_earlier(client, awaited, true, error) : 0;
}

int fences_await_since(tcopy_client *client, uint64_t n_fences, struct error *error)
{
	return wait_for_earlier(client, (struct awaited){ .after = n_fences }, true, error);
}

/* The oldest goes first: the streams that later ones wait for may depend on it. */
static tcopy_fence *first_ready(const tcopy_client *client)
{
	tcopy_fence *fence = client->deferred.fences;

	while (fence && (fence->is_running || !fence->is_ready))
		fence = fence->next;
	return fence;
}

static void run_deferred_locked(tcopy_client *client, tcopy_fence *fence)
{
	struct error error = fence->failure;
	int r = 0;

	if (error.code && !fence->copies.is_queued)
		r = -1;
	else if (client->runners_are_stopping)
		r = error_set(&error, ERROR_CANCELLED, "the client was disconnected");
	else if (copy_list_runs_here(&fence->copies))
		r = wait_for_sent_locked(client, awaited_by(&fence->copies, fence->serial), &error);
	pthread_mutex_unlock(&client->lock);
	if (r == 0)
		r = copy_list_run(&fence->copies, &error);
	copy_list_release(&fence->copies);
	pthread_mutex_lock(&client->lock);

	if (r < 0 && !fence->failure.code)
		fence->failure = error;
	link_ring_alarms(&client->link, &fence->alarms);
	finish_locked(&client->deferred, fence);
	pthread_cond_broadcast(&client->fences_changed);
}

static void *runner_main(void *argument);

/* Fails only if there is no runner at all. */
static int have_idle_runner_locked(tcopy_client *client, struct error *error)
{
	if (client->n_idle_runners == 0 && client->n_runners < CLIENT_MAX_RUNNERS &&
	    !client->runners_are_stopping &&
	    thread_start("tcopy-runner", runner_main, client, &client->runners[client->n_runners],
	                 error) == 0) {
		client->n_runners++;
		client->n_idle_runners++;
	}
	return client->n_runners > 0 ? 0 : -1;
}

static bool is_wanted(void *client, uint64_t done_bytes UNUSED, uint64_t total_bytes UNUSED)
{
	return !((tcopy_client *)client)->runners_are_stopping;
}

static void *runner_main(void *argument)
{
	tcopy_client *client = argument;
	struct error ignored;

	parking_keep(true);
	patience_of_thread()->progress = is_wanted;
	patience_of_thread()->context = client;
	pthread_mutex_lock(&client->lock);
	while (!client->runners_are_stopping || client->deferred.fences) {
		tcopy_fence *fence = first_ready(client);

		if (!fence) {
			pthread_cond_wait(&client->fences_changed, &client->lock);
			continue;
		}
		fence->is_running = true;
		client->n_idle_runners--;
		/* This one may wait long for its stream. */
		if (first_ready(client))
			have_idle_runner_locked(client, &ignored);
		run_deferred_locked(client, fence);
		client->n_idle_runners++;
	}
	pthread_mutex_unlock(&client->lock);
	return NULL;
}

/* Returns 1 if the fence is deferred, and 0 if it may be sent. */
static int defer_if_needed_locked(tcopy_fence *fence, struct error *error)
{
	tcopy_client *client = fence->client;
	struct awaited awaited;
	tcopy_fence *earlier;

	fence->serial = ++client->n_fences;
	awaited = awaited_by(&fence->copies, fence->serial);
	if (find_awaited_locked(&client->deferred, &awaited, &earlier, error) < 0)
		return -1;
	if (!earlier && copy_list_is_one_request(&fence->copies))
		return 0;
	if ((!earlier && have_idle_runner_locked(client, error) < 0) ||
	    issue_ticket_locked(&client->deferred, fence, error) < 0)
		return -1;

	enqueue_locked(&client->deferred, fence);
	fence->is_deferred = true;
	if (fence->is_ready)
		pthread_cond_broadcast(&client->fences_changed);
	return 1;
}

/*
 * With nothing before it, a deferred copy goes into the caller's stream now, and its runner only
 * waits. Otherwise the daemon gets it, in its turn.
 */
static void queue_if_first_locked(tcopy_fence *fence)
{
	struct awaited awaited = awaited_by(&fence->copies, fence->serial);
	tcopy_client *client = fence->client;
	tcopy_fence *earlier;
	struct error error;
	int r;

	fences_forget_answered_locked(client);
	if (!fence->is_ready ||
	    find_awaited_locked(&client->sent, &awaited, &earlier, &error) < 0 || earlier ||
	    link_has_abandoned(&client->link)) {
		fence->copies.route = ROUTE_DAEMON;
		return;
	}

	fence->is_running = true;
	pthread_mutex_unlock(&client->lock);
	r = copy_list_queue(&fence->copies, &error);
	pthread_mutex_lock(&client->lock);
	if (r < 0)
		fence->failure = error;
	fence->is_running = false;
	pthread_cond_broadcast(&client->fences_changed);
}

static int send_now(tcopy_fence *fence, struct error *error)
{
	tcopy_client *client = fence->client;

	if (copy_list_send(&fence->copies, &fence->exchange, error) < 0)
		return -1;

	/* A delete reaches the daemon after the request, and there the copy holds its tensors. */
	copy_list_release(&fence->copies);
	pthread_mutex_lock(&client->lock);
	fences_forget_answered_locked(client);
	enqueue_locked(&client->sent, fence);
	janitor_wake(&client->janitor);
	pthread_mutex_unlock(&client->lock);
	return 0;
}

static tcopy_fence *fence_new(tcopy_client *client, struct error *error)
{
	tcopy_fence *fence = calloc(1, sizeof(*fence));

	if (!fence) {
		error_no_memory(error);
		return NULL;
	}
	fence->client = client_ref(client);
	fence->n_refs = 1;
	return fence;
}

tcopy_fence *fence_ref(tcopy_fence *fence)
{
	pthread_mutex_lock(&client_ref(fence->client)->lock);
	fence->n_refs++;
	pthread_mutex_unlock(&fence->client->lock);
	return fence;
}

/* Drops a user's reference. Only those hold the client. */
void fence_free(tcopy_fence *fence)
{
	tcopy_client *client = fence->client;

	pthread_mutex_lock(&client->lock);
	unref_locked(fence);
	pthread_mutex_unlock(&client->lock);
	client_unref(client);
}

static int start_routed(struct copy_list *copies, tcopy_fence **fencep, struct error *error)
{
	tcopy_fence *fence = fence_new(copies->client, error);
	int r;

	if (!fence) {
		copy_list_deinit(copies);
		return -1;
	}

	fence->copies = *copies;
	pthread_mutex_lock(&fence->client->lock);
	r = defer_if_needed_locked(fence, error);
	if (r > 0 && copies->route == ROUTE_STREAM && !copies->is_queued)
		queue_if_first_locked(fence);
	pthread_mutex_unlock(&fence->client->lock);
	if (r == 0)
		r = send_now(fence, error);
	if (r < 0) {
		copy_list_release(&fence->copies);
		fence_free(fence);
		return r;
	}

	*fencep = fence;
	return 0;
}

int fence_start(struct copy_list *copies, tcopy_fence **fencep, struct error *error)
{
	if (route_choose(copies, false, error) == 0)
		return start_routed(copies, fencep, error);

	copy_list_deinit(copies);
	return -1;
}

int fence_expect(tcopy_client *client, uint64_t *id, tcopy_fence **fencep, struct error *error)
{
	tcopy_fence *fence = fence_new(client, error);

	if (!fence)
		return -1;
	if (link_expect(&client->link, &fence->exchange, error) < 0) {
		fence_free(fence);
		return -1;
	}

	fence->is_loan = true;
	*id = fence->exchange.id;
	*fencep = fence;
	return 0;
}

void fences_end(tcopy_client *client)
{
	struct error then_they_are_cancelled;

	/* The daemon drops the requests that it has not read when the connection closes. */
	fences_await_since(client, 0, &then_they_are_cancelled);
	pthread_mutex_lock(&client->lock);
	client->runners_are_stopping = true;
	pthread_cond_broadcast(&client->fences_changed);
	pthread_mutex_unlock(&client->lock);
	for (unsigned i = 0; i < client->n_runners; i++)
		pthread_join(client->runners[i], NULL);

	pthread_mutex_lock(&client->lock);
	while (client->sent.fences)
		finish_locked(&client->sent, client->sent.fences);
	pthread_mutex_unlock(&client->lock);
}

static bool is_inherited(const tcopy_fence *fence)
{
	return fence->serial <= fence->client->n_inherited_fences;
}

static int await_deferred_result(tcopy_fence *fence, struct error *error)
{
	struct waiting waiting = waiting_begin(0);
	tcopy_client *client = fence->client;
	int r = 0;

	if (is_inherited(fence) && !fence->is_done)
		return link_refuse_inherited(error);

	pthread_mutex_lock(&client->lock);
	while (r == 0 && !fence->is_done)
		r = wait_for_change_locked(client, &waiting, error);
	if (fence->is_done && (r == 0 || error->code == ERROR_TIMEOUT)) {
		*error = fence->failure;
		r = fence->failure.code ? -1 : 0;
	}
	pthread_mutex_unlock(&client->lock);
	return r;
}

tcopy_client *fence_client(const tcopy_fence *fence)
{
	return fence->client;
}

bool fence_needs_reader(const tcopy_fence *fence)
{
	return !fence->is_deferred;
}

bool fence_is_loan(const tcopy_fence *fence)
{
	return fence->is_loan;
}

void fence_alarm_at_end(tcopy_fence *fence, struct alarm *alarm)
{
	tcopy_client *client = fence->client;

	if (!fence->is_deferred) {
		link_alarm_at_end(&client->link, &fence->exchange, alarm);
		return;
	}

	pthread_mutex_lock(&client->lock);
	link_set_alarm(&client->link, alarm, &fence->alarms);
	if (fence->is_done || is_inherited(fence))
		link_ring_alarms(&client->link, &fence->alarms);
	pthread_mutex_unlock(&client->lock);
}

int fence_wait(tcopy_fence *fence, struct error *error)
{
	if (fence->is_deferred)
		return await_deferred_result(fence, error);
	/* This process's own parked mapping may be all that holds the loan. */
	if (fence->is_loan && parking_release(error) < 0)
		return -1;
	return link_wait(&fence->client->link, &fence->exchange, TCOPY__REPLY__KIND__NOT_SET, 0,
	                 error);
}
