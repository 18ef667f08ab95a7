#include "daemon/requests/counters.h"

void counters_count_request(struct counters *counters, unsigned kind)
{
	counters->n_requests++;
	counters->kinds[kind].n_requests++;
}

void counters_count_error(struct counters *counters, unsigned kind, enum error_code code)
{
	counters->n_errors++;
	counters->kinds[kind].n_errors[code]++;
}

void counters_count_reply(struct counters *counters, unsigned kind, int64_t duration_ns)
{
	size_t bucket = 0;

	for (int64_t bound_ns = COUNTERS_FIRST_BUCKET_NS;
	     bucket < COUNTERS_BUCKETS - 1 && duration_ns > bound_ns; bound_ns *= 10)
		bucket++;
	counters->kinds[kind].n_replies[bucket]++;
	counters->kinds[kind].total_ns += (uint64_t)duration_ns;
}
