/* Runs a part's steps within its time, side by side where they allow it. */
#pragma once

#include <stdint.h>

#include "tests/gpu/runner/report.h"

struct schedule {
	struct report *report;
	int step_time_s, part_time_s; /* in place of each one's own, unless 0 */
	size_t width;                 /* the most steps, or tests within a step, at a time */
};

/* Sets the width from the processors, and tells the tests through $TEST_JOBS. */
void schedule_prepare(struct schedule *schedule);

/* @chosen has a bit for each step to run. The part's time counts from @start_ms. */
void schedule_run(const struct schedule *schedule, const struct part *part, uint64_t chosen,
                  int64_t start_ms);
