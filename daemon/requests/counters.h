/* What the daemon has been asked, and how it went. */
#pragma once

#include "src/base/error.h"

#define COUNTERS_KINDS 64
#define COUNTERS_CODES 16
#define COUNTERS_FIRST_BUCKET_NS 10000
#define COUNTERS_BUCKETS 8 /* up to 10 µs, 100 µs and so on, and the rest */

struct kind_counters {
	uint64_t n_requests;
	uint64_t n_errors[COUNTERS_CODES];
	uint64_t n_replies[COUNTERS_BUCKETS];
	uint64_t total_ns;
};

struct counters {
	uint64_t n_requests, n_errors;
	struct kind_counters kinds[COUNTERS_KINDS]; /* by the request's field number */
};

void counters_count_request(struct counters *counters, unsigned kind);
void counters_count_error(struct counters *counters, unsigned kind, enum error_code code);
void counters_count_reply(struct counters *counters, unsigned kind, int64_t duration_ns);
