/*
 * report.json and log.txt. Both are whole and current after every call, in case the run is cut
 * off.
 */
#pragma once

#include <jansson.h>

#include "tests/gpu/runner/steps.h"

struct report {
	json_t *root;
	const char *folder;
	int log;
};

/* A step that has begun. */
struct report_entry {
	const struct step *step;
	json_t *object;
	int output; /* the file NAME.running beside the log, until the step ends */
};

void report_init(struct report *report, const char *folder, const char *commit);
/* Takes @value. */
void report_set(struct report *report, const char *key, json_t *value);

void report_begin(struct report *report, const struct part *part, const struct step *step,
                  struct report_entry *entry);
/*
 * Moves the step's output to the log, and keeps its figures, its skips and its facts. @result is
 * "pass", "fail" or "skip". The detail is @cause, which may be empty, and the output's last line.
 */
void report_end(struct report *report, struct report_entry *entry, const char *result,
                const char *cause, double seconds);

bool report_is_from_hardware(const struct report *report);
size_t report_count(const struct report *report, const char *result);

/* For one screen. */
void report_print_summary(const struct report *report, FILE *stream);
