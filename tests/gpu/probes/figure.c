#include "tests/gpu/probes/figure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void figure(double value, const char *unit, const char *name_format, ...)
{
	va_list arguments;
	char name[128];

	va_start(arguments, name_format);
	vsnprintf(name, sizeof(name), name_format, arguments);
	va_end(arguments);
	printf("figure %s %.1f %s\n", name, value, unit);
}

double microseconds_since(int64_t start_ns)
{
	return (double)(now_ns() - start_ns) / 1000;
}

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left;
	double b = *(const double *)right;

	return (a > b) - (a < b);
}

double quantile(double *samples, size_t n_samples, double fraction)
{
	qsort(samples, n_samples, sizeof(*samples), compare);
	return samples[(size_t)(fraction * (double)(n_samples - 1))];
}
