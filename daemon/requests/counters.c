#include "daemon/requests/counters.h"

void metrics_count_request(struct metrics *metrics, unsigned kind)
{
	metrics->n_requests++;
	metrics->kinds[kind].n_requests++;
}

void metrics_count_error(struct metrics *metrics, unsigned kind, enum error_code code)
{
	metrics->n_errors++;
	metrics->kinds[kind].n_errors[code]++;
}

void metrics_count_reply(struct metrics *metrics, unsigned kind, int64_t duration_ns)
{
	size_t bucket = 0;

	for (int64_t bound_ns = METRICS_FIRST_BUCKET_NS;
	     bucket < METRICS_BUCKETS - 1 && duration_ns > bound_ns; bound_ns *= 10)
		bucket++;
	metrics->kinds[kind].n_replies[bucket]++;
	metrics->kinds[kind].total_ns += (uint64_t)duration_ns;
}
