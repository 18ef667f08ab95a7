#include "client/lib/fence.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utlist.h>

#include "client/lib/parking.h"
#include "client/lib/run.h"
#include "client/lib/wait.h"
#include "src/base/thread.h"

/* The client's lock covers the count, the lists and a deferred fence's result. */
struct tcopy_fence {
	tcopy_client *client;
	unsigned n_refs; /* the user's, its list's, and those of threads that wait for it */
	uint64_t serial;
	struct batch batch;
	struct exchange exchange; /* if it is not deferred */
	bool is_loan;             /* it ends when lent memory is returned */
	bool is_deferred;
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
	batch_deinit(&fence->batch);
	free(fence);
}

static void forget_sent_locked(tcopy_client *client, tcopy_fence *fence)
{
	DL_DELETE(client->sent_fences, fence);
	unref_locked(fence);
}

/* The fences between two serials that conflict with a batch. All conflict with a NULL one. */
struct selection {
	const struct batch *batch;
	uint64_t after, before;
};

static tcopy_fence *last_selected(tcopy_fence *list, struct selection wanted)
{
	tcopy_fence *fence = list ? list->prev : NULL;

	while (fence && (fence->serial <= wanted.after || fence->serial >= wanted.before ||
	                 (wanted.batch && !batches_conflict(&fence->batch, wanted.batch))))
		fence = fence == list ? NULL : fence->prev;
	return fence;
}

static struct selection selection_before(const tcopy_fence *fence)
{
	return (struct selection){ &fence->batch, 0, fence->serial };
}

/* Fails only if the caller gives up. A copy's own failure is its fence's to report. */
static int wait_for_sent_locked(tcopy_client *client, struct selection wanted, struct error *error)
{
	tcopy_fence *fence;
	int r = 0;

	while (r == 0 && (fence = last_selected(client->sent_fences, wanted))) {
		fence->n_refs++;
		pthread_mutex_unlock(&client->lock);
		r = link_await_end(&client->link, &fence->exchange, 0, error);
		pthread_mutex_lock(&client->lock);
		if (r == 0 && !fence->is_done) {
			fence->is_done = true;
			DL_DELETE(client->sent_fences, fence);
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

/* The daemon orders what it has been sent, but only among copies between tensors. */
static int wait_for_earlier(tcopy_client *client, struct selection wanted, bool sent_ones_too,
                            struct error *error)
{
	struct waiting waiting = { 0 };
	int r = 0;

	pthread_mutex_lock(&client->lock);
	wanted.before = client->n_fences + 1;
	if (client->deferred_fences)
		waiting = waiting_begin(0);
	while (r == 0 && last_selected(client->deferred_fences, wanted))
		r = wait_for_change_locked(client, &waiting, error);
	if (r == 0 && sent_ones_too)
		r = wait_for_sent_locked(client, wanted, error);
	pthread_mutex_unlock(&client->lock);
	return r;
}

int fence_run_in_order(const struct batch *batch, struct error *error)
{
	if (wait_for_earlier(batch->client, (struct selection){ .batch = batch }, batch->has_arrays,
	                     error) < 0)
		return -1;
	return batch_run(batch, error);
}

bool fences_are_pending(tcopy_client *client)
{
	bool are_pending;

	pthread_mutex_lock(&client->lock);
	are_pending = client->sent_fences || client->deferred_fences;
	pthread_mutex_unlock(&client->lock);
	return are_pending;
}

int fences_await_storages(tcopy_client *client, uint64_t *storages, size_t count,
                          struct error *error)
{
	struct batch batch = { .storages = storages, .n_storages = count };

	batch_sort_storages(&batch);
	return wait_for_earlier(client, (struct selection){ .batch = &batch }, true, error);
}

int fences_await_since(tcopy_client *client, uint64_t n_fences, struct error *error)
{
	return wait_for_earlier(client, (struct selection){ .after = n_fences }, true, error);
}

static bool is_ready(const tcopy_fence *fence)
{
	for (const tcopy_fence *other = fence; other != fence->client->deferred_fences;) {
		other = other->prev;
		if (batches_conflict(&other->batch, &fence->batch))
			return false;
	}
	return true;
}

static tcopy_fence *first_ready(const tcopy_client *client)
{
	tcopy_fence *fence = client->deferred_fences;

	while (fence && (fence->is_running || !is_ready(fence)))
		fence = fence->next;
	return fence;
}

static void run_deferred_locked(tcopy_client *client, tcopy_fence *fence)
{
	struct error error;
	int r = 0;

	if (client->runners_are_stopping)
		r = error_set(&error, ERROR_CANCELLED, "the client was disconnected");
	else if (fence->batch.has_arrays)
		r = wait_for_sent_locked(client, selection_before(fence), &error);
	pthread_mutex_unlock(&client->lock);
	if (r == 0)
		r = batch_run(&fence->batch, &error);
	batch_release(&fence->batch);
	pthread_mutex_lock(&client->lock);

	if (r < 0)
		fence->failure = error;
	fence->is_done = true;
	DL_DELETE(client->deferred_fences, fence);
	unref_locked(fence);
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

	tcopy_keep_parked(true);
	tcopy_set_interrupt((tcopy_interrupt){ is_wanted, client });
	pthread_mutex_lock(&client->lock);
	while (!client->runners_are_stopping || client->deferred_fences) {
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
static int defer_if_needed(tcopy_fence *fence, struct error *error)
{
	tcopy_client *client = fence->client;
	bool is_blocked;
	int r = 0;

	pthread_mutex_lock(&client->lock);
	fence->serial = ++client->n_fences;
	is_blocked = last_selected(client->deferred_fences, selection_before(fence)) != NULL;
	if (is_blocked)
		r = 1;
	else if (!batch_is_one_request(&fence->batch))
		r = have_idle_runner_locked(client, error) < 0 ? -1 : 1;

	if (r > 0) {
		fence->is_deferred = true;
		fence->n_refs++;
		DL_APPEND(client->deferred_fences, fence);
	}
	if (r > 0 && !is_blocked)
		pthread_cond_broadcast(&client->fences_changed);
	pthread_mutex_unlock(&client->lock);
	return r;
}

static int send_now(tcopy_fence *fence, struct error *error)
{
	tcopy_client *client = fence->client;

	if (batch_send(&fence->batch, &fence->exchange, error) < 0)
		return -1;

	/* A delete reaches the daemon after the request, and there the copy holds its tensors. */
	batch_release(&fence->batch);
	pthread_mutex_lock(&client->lock);
	while (client->sent_fences &&
	       link_has_answered(&client->link, &client->sent_fences->exchange)) {
		client->sent_fences->is_done = true;
		forget_sent_locked(client, client->sent_fences);
	}
	fence->n_refs++;
	DL_APPEND(client->sent_fences, fence);
	client_wake_janitor(client);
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

/* Drops the user's reference, which alone holds the client. */
static void fence_free(tcopy_fence *fence)
{
	tcopy_client *client = fence->client;

	pthread_mutex_lock(&client->lock);
	unref_locked(fence);
	pthread_mutex_unlock(&client->lock);
	client_unref(client);
}

int fence_start(struct batch *batch, tcopy_fence **fencep, struct error *error)
{
	tcopy_fence *fence = fence_new(batch->client, error);
	int r;

	if (!fence) {
		batch_deinit(batch);
		return -1;
	}

	fence->batch = *batch;
	r = defer_if_needed(fence, error);
	if (r == 0)
		r = send_now(fence, error);
	if (r < 0) {
		batch_release(&fence->batch);
		fence_free(fence);
		return r;
	}

	*fencep = fence;
	return 0;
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

tcopy_status tcopy_drain(tcopy_client *client, int64_t timeout_ms)
{
	struct patience patience = { .deadline_ms = deadline_after(timeout_ms) };
	struct error error;
	int r;

	if (api_require(client, &error) < 0 || timeout_check(timeout_ms, &error) < 0)
		return api_return(-1, &error);

	patience_push(&patience);
	r = fences_await_since(client, 0, &error);
	patience_pop();
	if (r < 0 && error.code == ERROR_TIMEOUT)
		error_set(&error, ERROR_TIMEOUT, "the copies are not done after %" PRId64 " ms",
		          timeout_ms);
	return api_return(r, &error);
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
	while (client->sent_fences) {
		client->sent_fences->is_done = true;
		forget_sent_locked(client, client->sent_fences);
	}
	pthread_mutex_unlock(&client->lock);
}

static int wait_for_deferred(tcopy_fence *fence, struct error *error)
{
	struct waiting waiting = waiting_begin(0);
	tcopy_client *client = fence->client;
	int r = 0;

	if (fence->serial <= client->n_inherited_fences && !fence->is_done)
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

static int fence_wait(tcopy_fence *fence, struct error *error)
{
	if (fence->is_deferred)
		return wait_for_deferred(fence, error);
	/* This process's own parked mapping may be all that holds the loan. */
	if (fence->is_loan && parking_release(error) < 0)
		return -1;
	return link_wait(&fence->client->link, &fence->exchange, TCOPY__REPLY__KIND__NOT_SET, 0,
	                 error);
}

tcopy_status tcopy_fence_wait(tcopy_fence *fence, int64_t timeout_ms)
{
	struct patience patience = { .deadline_ms = deadline_after(timeout_ms) };
	struct error error;
	int r;

	if (api_require(fence, &error) < 0 || timeout_check(timeout_ms, &error) < 0)
		return api_return(-1, &error);

	patience_push(&patience);
	r = fence_wait(fence, &error);
	patience_pop();
	if (r < 0 && error.code == ERROR_TIMEOUT)
		error_set(&error, ERROR_TIMEOUT, "the fence is not done after %" PRId64 " ms",
		          timeout_ms);
	return api_return(r, &error);
}

void tcopy_fence_free(tcopy_fence *fence)
{
	if (fence)
		fence_free(fence);
}
