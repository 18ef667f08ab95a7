/* The progress bar: one line on standard error, if that is a terminal. */
#pragma once

#include <tcopy.h>

struct progress {
	const char *label;
	int width; /* of the line on the screen; 0 if there is none */

	/* The last report, and sums in which older ones weigh less. */
	double time_s;
	uint64_t done_bytes;
	double recent_s, recent_bytes;
};

/* Its context is a struct progress, zero but for the label. It cancels after an interrupt. */
tcopy_progress progress_update;

/* Call before anything else is printed. */
void progress_clear(struct progress *progress);
