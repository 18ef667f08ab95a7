/* What it takes to read a sealed bundle's memory, and to make that again later. */
#pragma once

#include "daemon/devices/home.h"
#include "daemon/store/bundle.h"

/* A zeroed one needs no deinit. */
struct bundle_homes {
	struct homes homes;
	uint8_t *numbers; /* for each segment */
};

/* It needs bundle_homes_deinit() even if this fails. */
int bundle_homes_init(struct bundle_homes *homes, const struct bundle *bundle, struct error *error);
void bundle_homes_deinit(struct bundle_homes *homes);

/* Refuses one whose memory a name of the user @uid could not make again. */
int bundle_check_movable(const struct bundle *bundle, uid_t uid, struct error *error);

/* Opens a bundle's dormant segments in the daemon. The caller sets the first part. */
struct awakening {
	struct devices *devices;
	const struct bundle *bundle;
	struct waiter *waiter; /* is done now or later */

	size_t n_awake;
	struct gpu_wait wait;
};

void awakening_start(struct awakening *awakening);
