/*
 * What the bundle runs. A step is a line of shell, run in an empty folder with the bundle's
 * programs on $PATH and its folder in $BUNDLE. It exits 0 to pass and 77 to skip, and its last line
 * says why. A line "figure NAME VALUE UNIT" is a measurement, and a line "skipped NAME: REASON"
 * names a test or a stage that the step left out.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define EXIT_SKIP 77
#define MAX_STEPS 64

/* What else uses the GPU during a step. */
enum company {
	SIDE_BY_SIDE, /* neighbouring steps that are marked so too */
	ALONE,        /* only the holder, which is idle */
	NO_HOLDER,    /* nothing that the bundle started */
};

struct step {
	const char *name;
	const char *command;
	int timeout_s;
	int reserved_s; /* of its part's time, which the steps before it must leave */
	enum company company;
	bool needs_runtime; /* the CUDA runtime, which cannot run on the stand-in driver */
};

/* Its steps start in order, and all end within its time. */
struct part {
	const char *name;
	int time_s;
	const struct step *steps;
	size_t n_steps;
};

/* Says which GPU and driver there are. Without it, nothing else runs. */
extern const struct part info_part;

#define N_PARTS 3
extern const struct part parts[N_PARTS];
