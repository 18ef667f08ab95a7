/* Metrics for each name and tier. They are made here, so that they cost the daemon no long turn. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Prints Prometheus's text, from the reports of the @names and the @devices. -1 is no memory. */
int name_metrics_print(FILE *out, const json_t *names, const json_t *devices);
