/*
 * What the bundle runs. A step is a line of shell, run in an empty folder with the bundle's
 * programs on $PATH and its folder in $BUNDLE. It exits 0 to pass and 77 to skip, and its last line
 * says why. A line "figure NAME VALUE UNIT" is a measurement.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define EXIT_SKIP 77

struct step {
	const char *part;
	const char *name;
	const char *command;
	int timeout_s;
	bool needs_runtime;  /* the CUDA runtime, which cannot run on the stand-in driver */
	const char *program; /* that the machine may lack */
};

/* Says which GPU and driver there are. Without it, nothing else runs. */
extern const struct step first_step;

/* The riskiest and the quickest first, in case the time runs out. */
extern const struct step steps[];
extern const size_t n_steps;
