/*
 * report.json and log.txt. Both are whole and current after every call, in case the run is cut
 * off.
 */
#pragma once

#include <jansson.h>

#include "tests/gpu/runner/steps.h"

struct report {
	json_t *root;
	json_t *step; /* the one begun last */
	const char *folder;
	int log;
	off_t output_start; /* of that step, in the log */
};

void report_init(struct report *report, const char *folder, const char *commit);
/* Takes @value. */
void report_set(struct report *report, const char *key, json_t *value);

void report_begin(struct report *report, const struct step *step);
/* Reads the step's output: its figures and its facts. Returns its last line, for free(). */
char *report_read_output(struct report *report);
/* @result is "pass", "fail" or "skip". */
void report_end(struct report *report, const char *result, const char *detail, double seconds);

bool report_is_from_hardware(const struct report *report);
size_t report_count(const struct report *report, const char *result);

/* For one screen. */
void report_print_summary(const struct report *report, FILE *stream);
