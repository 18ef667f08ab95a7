/*
 * The daemon opens a client's own allocation as a segment that it never frees. The lender is told
 * when the daemon and every other process have closed it.
 */
#pragma once

#include "daemon/devices/devices.h"
#include "daemon/store/session.h"

/* The caller sets the first part, zeroes the rest, and keeps it until on_returned is called. */
struct adoption {
	struct session *lender;
	struct devices *devices;
	struct served_device *served;
	struct ownership ownership;
	struct memory_export export;
	uint64_t offset; /* of the storage in the allocation */
	struct layout layout;
	struct loan loan; /* its lender's mark and address */
	/* With a tensor that it may take a reference to, or with the failure. */
	void (*done)(struct adoption *adoption, struct tensor *tensor, const struct error *failure);
	/*
	 * After that, whatever has happened. The session may be used only if the lender is there.
	 */
	void (*on_returned)(struct adoption *adoption, bool lender_is_there);

	struct segment *segment;
	struct gpu_wait start;
	struct job job;
};

/* If it fails, neither callback is called. */
int adoption_start(struct adoption *adoption, struct error *error);
