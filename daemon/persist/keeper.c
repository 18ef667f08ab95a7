#include "daemon/persist/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/persist/notify.h"
#include "src/base/log.h"

#define RETRY_US 1000

/* All the names come back in one variable, which Linux limits to 128 KiB: so at most 6 bytes. */
static const char *slot_name(uint32_t number)
{
	return number == 0 ? INHERITED_CATALOGUE : l64a(number);
}

static void slot_free(struct keeper *keeper, struct slot *slot)
{
	if (slot->is_inherited && slot->fd >= 0)
		close(slot->fd);
	table_remove(&keeper->slots, &slot->link);
	free(slot);
}

static void retry_after(struct keeper *keeper, long delay_us)
{
	evtimer_add(keeper->retry, (&(struct timeval){ .tv_usec = delay_us }));
}

static bool send_message(struct keeper *keeper, const char *message, int fd)
{
	int r = notify_send(keeper->socket, message, fd);

	if (r == -EAGAIN || r == -ENOBUFS || r == -ENOMEM || r == -ETOOMANYREFS) {
		retry_after(keeper, RETRY_US);
	} else if (r < 0) {
		error_errno(&keeper->failure, -r, "the daemon has lost its keeper");
		log_error("%s", keeper->failure.message);
		retry_after(keeper, 0);
	}
	return r == 0;
}

static bool send_slot(struct keeper *keeper, struct slot *slot)
{
	char message[64];

	snprintf(message, sizeof(message), "%s\nFDNAME=%s",
	         slot->n_refs ? "FDSTORE=1\nFDPOLL=0" : "FDSTOREREMOVE=1", slot_name(slot->number));
	if (!send_message(keeper, message, slot->n_refs ? slot->fd : -1))
		return false;

	DL_DELETE(keeper->queue, slot);
	slot->is_sent = true;
	if (slot->n_refs == 0)
		slot_free(keeper, slot);
	return true;
}

/* Sends the queue. Returns whether it is empty. */
static bool flush(struct keeper *keeper)
{
	while (keeper->queue && !keeper->failure.code && send_slot(keeper, keeper->queue))
		;
	return !keeper->queue && !keeper->failure.code;
}

static void stop_watching_barrier(struct keeper *keeper)
{
	int fd = keeper->passed ? event_get_fd(keeper->passed) : -1;

	if (keeper->passed) {
		event_free(keeper->passed);
		close(fd);
	}
	keeper->passed = NULL;
}

static void advance(evutil_socket_t fd, short events, void *argument);

/* The keeper closes its end of the pipe when it comes to that message. */
static void on_passed(evutil_socket_t fd, short events, void *argument)
{
	struct keeper *keeper = argument;

	stop_watching_barrier(keeper);
	keeper->n_confirmed = keeper->n_fenced;
	waiters_wake(&keeper->fenced, NULL);
	advance(fd, events, keeper);
}

static int send_barrier(struct keeper *keeper, struct error *error)
{
	int ends[2];
	int r = 0;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(error, errno, "the daemon cannot ask its keeper");

	keeper->passed = event_new(event_get_base(keeper->retry), ends[0], EV_READ, on_passed,
	                           keeper);
	if (!keeper->passed)
		close(ends[0]);
	if (!keeper->passed || event_add(keeper->passed, NULL) < 0) {
		r = error_no_memory(error);
	} else if (send_message(keeper, "BARRIER=1", ends[1])) {
		keeper->n_fenced = keeper->n_stored;
		keeper->fenced = keeper->waiting;
		keeper->waiting = NULL;
	}
	if (!keeper->fenced)
		stop_watching_barrier(keeper);
	close(ends[1]);
	return r;
}

static void advance(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct keeper *keeper = argument;
	struct error error;

	if (flush(keeper) && keeper->waiting && !keeper->passed && send_barrier(keeper, &error) < 0)
		waiters_wake(&keeper->waiting, &error);
	if (keeper->failure.code)
		waiters_wake(&keeper->waiting, &keeper->failure);
	else if (keeper->owes_ready)
		keeper->owes_ready = !send_message(keeper, "READY=1", -1);
}

static void on_watchdog(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	const struct keeper *keeper = argument;

	notify_send(keeper->socket, "WATCHDOG=1", -1);
}

/* Four tries in each period, because a full socket drops one. */
static int start_watchdog(struct keeper *keeper, struct event_base *base, struct error *error)
{
	uint64_t period_us = environment_number("WATCHDOG_USEC") / 4;
	uint64_t pid = environment_number("WATCHDOG_PID");
	struct timeval period = { (time_t)(period_us / 1000000),
		                  (suseconds_t)(period_us % 1000000) };

	if (period_us == 0 || (pid != 0 && pid != (uint64_t)getpid()))
		return 0;

	keeper->watchdog = event_new(base, -1, EV_PERSIST, on_watchdog, keeper);
	return keeper->watchdog && event_add(keeper->watchdog, &period) == 0
	               ? 0
	               : error_no_memory(error);
}

int keeper_init(struct keeper *keeper, struct event_base *base, struct inheritance *inheritance,
                struct error *error)
{
	keeper->socket = inheritance_take(inheritance, INHERITED_NOTIFY);
	if (keeper->socket < 0 && notify_connect(&keeper->socket, error) < 0)
		log_warning("%s", error->message);
	if (keeper->socket < 0)
		return 0;

	keeper->capacity = environment_number("FDSTORE");
	keeper->retry = evtimer_new(base, advance, keeper);
	return keeper->retry ? start_watchdog(keeper, base, error) : error_no_memory(error);
}

void keeper_stop(struct keeper *keeper)
{
	flush(keeper);
	error_set(&keeper->failure, ERROR_DISCONNECTED, "the daemon is stopping");
	stop_watching_barrier(keeper);
	waiters_wake(&keeper->fenced, &keeper->failure);
	waiters_wake(&keeper->waiting, &keeper->failure);
}

void keeper_deinit(struct keeper *keeper)
{
	struct slot *slot;

	while ((slot = table_first(&keeper->slots)))
		slot_free(keeper, slot);
	if (keeper->retry)
		event_free(keeper->retry);
	if (keeper->watchdog)
		event_free(keeper->watchdog);
	if (keeper->socket >= 0)
		close(keeper->socket);
}

void keeper_say_ready(struct keeper *keeper)
{
	keeper->owes_ready = keeper->socket >= 0;
	advance(-1, 0, keeper);
}

struct slot *keeper_find(const struct keeper *keeper, uint32_t number)
{
	return table_find(&keeper->slots, &number, sizeof(number));
}

static int slot_new(struct keeper *keeper, uint32_t number, int fd, struct slot **slotp,
                    struct error *error)
{
	struct slot *slot = malloc(sizeof(*slot));

	if (!slot)
		return error_no_memory(error);

	*slot = (struct slot){ .number = number, .fd = fd, .n_refs = 1 };
	if (table_add(&keeper->slots, &slot->link, &slot->number, sizeof(number), error) < 0) {
		free(slot);
		return -1;
	}
	keeper->n_slots++;
	*slotp = slot;
	return 0;
}

int keeper_inherit(struct keeper *keeper, struct inheritance *inheritance, struct error *error)
{
	for (size_t i = 0; i < inheritance->count; i++) {
		struct inherited *inherited = &inheritance->list[i];
		bool is_catalogue = strcmp(inherited->name, INHERITED_CATALOGUE) == 0;
		uint32_t number = is_catalogue ? 0 : (uint32_t)a64l(inherited->name);
		struct slot *slot;

		if (inherited->fd < 0 || strcmp(slot_name(number), inherited->name) != 0 ||
		    keeper_find(keeper, number))
			continue;
		if (slot_new(keeper, number, inherited->fd, &slot, error) < 0)
			return -1;
		slot->is_inherited = slot->is_sent = true;
		inherited->fd = -1; // NOLINT(clang-analyzer-unix.Malloc): a table has the slot
	}
	return 0;
}

void keeper_settle_inheritance(struct keeper *keeper)
{
	struct slot *next;

	for (struct slot *slot = table_first(&keeper->slots); slot; slot = next) {
		next = table_next(&slot->link);
		if (slot->number != 0 && slot->is_inherited)
			keeper_release(keeper, slot);
	}
}

int keeper_store(struct keeper *keeper, int fd, struct slot **slotp, struct error *error)
{
	if (keeper->n_slots >= keeper->capacity)
		return error_set(
			error, ERROR_LIMIT,
			"the keeper's store is full: it holds %zu descriptors, one for "
			"each published segment and large manifest, and up to five for each "
			"member of a channel",
			keeper->capacity);

	while (keeper_find(keeper, keeper->last_number))
		keeper->last_number++;
	if (slot_new(keeper, keeper->last_number, fd, slotp, error) < 0)
		return -1;

	keeper->n_stored++;
	DL_APPEND(keeper->queue, *slotp);
	flush(keeper);
	return 0;
}

/* The message waits for the event loop, so that no caller sees other slots go. */
void keeper_release(struct keeper *keeper, struct slot *slot)
{
	if (--slot->n_refs > 0)
		return;

	keeper->n_slots--;
	if (slot->is_sent) {
		DL_APPEND(keeper->queue, slot);
		event_active(keeper->retry, EV_TIMEOUT, 0);
	} else {
		DL_DELETE(keeper->queue, slot);
		slot_free(keeper, slot);
	}
}

bool keeper_is_settled(const struct keeper *keeper)
{
	return keeper->n_confirmed == keeper->n_stored;
}

void keeper_await(struct keeper *keeper, struct waiter *waiter)
{
	DL_APPEND(keeper->waiting, waiter);
	event_active(keeper->retry, EV_TIMEOUT, 0);
}
