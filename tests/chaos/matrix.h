/*
 * Matrices of int32 whose shape and values follow from a seed, so that any process can check every
 * byte. A wrong one ends the process. A function returns false if a restart interrupted it.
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

struct matrix {
	uint32_t seed;
	tcopy_tensor tensor;
};

struct mapped_matrix {
	uint32_t seed;
	tcopy_mapping *mapping;
	tcopy_tensor_info info;
	uint64_t era;
};

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * Ends the process at any error but the loss of a daemon that was ended during this step, or of a
 * lock that ended with it during any thread's.
 */
#define TRY(actor, call) actor_accept(actor, call, #call)
bool actor_accept(struct actor *actor, tcopy_status status, const char *call);
bool actor_chance(struct actor *actor, int one_in);

/* Delete the tensor whatever this returns. */
bool matrix_make(struct actor *actor, struct matrix *matrix);
bool matrix_verify(struct actor *actor, struct matrix matrix);

/* Replaces what @mapped holds, which may be zeros. */
bool matrix_map(struct actor *actor, struct matrix matrix, struct mapped_matrix *mapped);
void mapped_matrix_verify(struct actor *actor, const struct mapped_matrix *mapped);
