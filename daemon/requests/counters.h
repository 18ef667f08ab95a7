/* What the daemon has been asked, and how it went. */
#pragma once

#include "src/base/error.h"

#define METRICS_KINDS 64
#define METRICS_CODES 16
#define METRICS_FIRST_BUCKET_NS 10000
#define METRICS_BUCKETS 8 /* up to 10 µs, 100 µs and so on, and the rest */

struct kind_metrics {
	uint64_t n_requests;
	uint64_t n_errors[METRICS_CODES];
	uint64_t n_replies[METRICS_BUCKETS];
	uint64_t total_ns;
};

struct metrics {
	uint64_t n_requests, n_errors;
	struct kind_metrics kinds[METRICS_KINDS]; /* by the request's field number */
};

void metrics_count_request(struct metrics *metrics, unsigned kind);
void metrics_count_error(struct metrics *metrics, unsigned kind, enum error_code code);
void metrics_count_reply(struct metrics *metrics, unsigned kind, int64_t duration_ns);
