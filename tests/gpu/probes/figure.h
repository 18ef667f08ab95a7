/* Measurements, in the form that the runner collects. */
#pragma once

#include "src/base/util.h"

/* Prints "figure NAME VALUE UNIT". */
void figure(double value, const char *unit, const char *name_format, ...) PRINTF_LIKE(3);

double microseconds_since(int64_t start_ns);

/* Sorts @samples. A @fraction of 0.5 gives the median, and 1 the largest. */
double quantile(double *samples, size_t n_samples, double fraction);
