/* What the benchmarks in C share: timing, and calls that end the program if they fail. */
#pragma once

#include <tcopy.h>

#include "src/base/util.h"

#define MAX_SAMPLES 100000
#define CASE_MS 400

/* Adds the times of @statement to @samples for @duration_ms, after one run that is not counted. */
#define SAMPLE(samples, duration_ms, statement)                       \
	do {                                                          \
		statement;                                            \
		(samples)->end_ns = now_ns() + (duration_ms)*1000000; \
		do {                                                  \
			(samples)->start_ns = now_ns();               \
			statement;                                    \
		} while (samples_add(samples));                       \
	} while (0)

/* Prints the median time of @statement, as samples_print() does. */
#define MEASURE(name, n_bytes, statement)               \
	do {                                            \
		struct samples samples = { 0 };         \
		SAMPLE(&samples, CASE_MS, statement);   \
		samples_print(&samples, name, n_bytes); \
	} while (0)

struct samples {
	int64_t start_ns, end_ns;
	size_t count;
	int64_t ns[MAX_SAMPLES];
};

void check(tcopy_status status);

/* Keeps the caller to one of the processors that this program had at the first call. */
void pin_to_processor(int index);

/* Ends the sample that began at start_ns. Returns whether more are wanted. */
bool samples_add(struct samples *samples);
int64_t samples_quantile_ns(struct samples *samples, double fraction);
/*
 * Prints "figure NAME VALUE UNIT": the median in microseconds, or as a rate if it moves
 * @n_bytes.
 */
void samples_print(struct samples *samples, const char *name, int64_t n_bytes);

/* Prints a figure beside the most that it may be, and notes a miss. */
void report(const char *what, double value, const char *unit, double target);
extern bool has_missed;

/* As a request, even if this process could do it. */
void copy_in_daemon(tcopy_client *client, tcopy_tensor destination, tcopy_tensor source);
