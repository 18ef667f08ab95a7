/*
 * The daemon sees a copy list of several requests one at a time, and a shortage in a later one
 * would stop it half way. So it is first asked to get what each pair will need there.
 */
#pragma once

#include "client/copy/copy_list.h"

/* Set the copy list, and zero the rest. */
struct reservation {
	const struct copy_list *copies;
	uint64_t n_requests;

	/* What the last of them got. A pair that needs no more takes no request. */
	const struct pair *last_pair;
	uint64_t buffer_bytes;
	uint64_t segment;
};

/* For a pair between tensors. */
int reserve_pair(struct reservation *reservation, const struct pair *pair, struct error *error);
/* For a tensor that the daemon will copy to or from staging. */
int reserve_tensor(struct reservation *reservation, const struct handle *tensor,
                   struct error *error);
void reservation_end(struct reservation *reservation);
