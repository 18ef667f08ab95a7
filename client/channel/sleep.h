/* The long part of a wait in a channel. An idle channel must cost no time, so it seldom wakes. */
#pragma once

#include "src/base/patience.h"

struct sleep {
	struct patience patience;
	struct waiting waiting;
	int64_t start_ms;
};

/* For a time that timeout_check() accepts. End it with patience_pop(). */
void sleep_begin(struct sleep *sleep, int64_t timeout_ms);

/* How long the next sleep may be, and at most @max_ms. */
int64_t sleep_length_ms(const struct sleep *sleep, int64_t max_ms);
/* Returns false if a signal has ended it. */
bool sleep_on(const struct sleep *sleep, int fd, int64_t max_ms);
/* After each, with no lock held. As waiting_go_on(). */
int sleep_go_on(struct sleep *sleep, bool is_interrupted, struct error *error);
