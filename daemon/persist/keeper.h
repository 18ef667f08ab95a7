/*
 * The daemon's side of the keeper: systemd, or the supervisor. Messages go out in order, and never
 * block. The keeper says nothing back, not even that its store is full, so the daemon counts.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "daemon/persist/inheritance.h"
#include "daemon/work/waiter.h"
#include "src/base/table.h"

/* One descriptor in the store. */
struct slot {
	struct table_link link;
	uint32_t number; /* 0 is the catalogue's */
	int fd; /* an inherited one's is the slot's own, until it is taken; others are borrowed */
	bool is_inherited;
	bool is_sent;
	size_t n_refs;
	struct slot *prev, *next; /* in the queue */
};

struct keeper {
	int socket; /* -1 if there is no keeper */
	size_t capacity;
	struct table slots;
	size_t n_slots; /* less those on their way out */
	uint32_t last_number;
	struct slot *queue;
	bool owes_ready;
	uint64_t n_stored, n_fenced, n_confirmed;

	struct waiter *waiting, *fenced; /* for the next BARRIER=1, and for the one in flight */
	struct event *retry, *watchdog, *passed;
	struct error failure; /* once its code is set, the keeper is gone */
};

/* It needs keeper_deinit() even if this fails. */
int keeper_init(struct keeper *keeper, struct event_base *base, struct inheritance *inheritance,
                struct error *error);
/* Fails the waiters, and leaves the store as it is, whatever is released from now on. */
void keeper_stop(struct keeper *keeper);
void keeper_deinit(struct keeper *keeper);

void keeper_say_ready(struct keeper *keeper);

/* Makes a slot, with one reference, of each inherited descriptor that is one. */
int keeper_inherit(struct keeper *keeper, struct inheritance *inheritance, struct error *error);
/* Drops that reference, and closes the descriptors that nobody has taken. */
void keeper_settle_inheritance(struct keeper *keeper);
struct slot *keeper_find(const struct keeper *keeper, uint32_t number);

/* @fd must stay open for as long as the slot has references. The first slot is the catalogue's. */
int keeper_store(struct keeper *keeper, int fd, struct slot **slotp, struct error *error);
void keeper_release(struct keeper *keeper, struct slot *slot);

/* Whether all that was stored is known to have arrived. */
bool keeper_is_settled(const struct keeper *keeper);
/* The waiter is done later, once the keeper has acted on all that was sent before. */
void keeper_await(struct keeper *keeper, struct waiter *waiter);
