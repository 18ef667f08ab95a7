/*
 * A version that has come back from disk keeps its files, so that its next eviction writes nothing.
 * Unless it is persistent they are spare, and give way to files that are needed.
 */
#pragma once

#include "daemon/store/store.h"

/* Whether a user's new file fits the limits, if spare ones go. */
bool spares_would_make_room(struct store *store, uid_t uid, uint64_t n_bytes);
/* Removes as many as that takes, the longest idle first, or none if it would not fit. */
void spares_make_room(struct store *store, uid_t uid, uint64_t n_bytes);
