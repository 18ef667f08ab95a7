/* What the programs that the chaos tests kill have in common. They print nothing unless they fail.
 */
#pragma once

#include <tcopy.h>

#include "tests/chaos/ledger.h"
#include "tests/support/random.h"

/* One thread of a client. */
struct actor {
	struct ledger *ledger;
	tcopy_client *client;
	const char *device; /* under test */
	struct random random;
	_Atomic uint64_t era; /* when its step began */
	uint64_t oldest_era;  /* of the steps that the client's threads were in then */
};

/* Reads the arguments DEVICE SEED PLACE, and connects. Returns the place, among the clients. */
int actor_init(struct actor *actor, int argc, char **argv);

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * Ends the process at any error but the loss of a daemon that was ended during this step, or of a
 * lock that ended with it during any thread's.
 */
#define TRY(actor, call) actor_accept(actor, call, #call)
bool actor_accept(struct actor *actor, tcopy_status status, const char *call);
bool actor_chance(struct actor *actor, int one_in);
