#include "src/device/host/habits.h"

#include <unistd.h>

#include "src/device/host/kernels.h"

/* A larger cache is many cores', or many machines'. */
#define MAX_CACHE_BYTES (32 * MIB)
#define UNKNOWN_CACHE_BYTES (8 * MIB)

/* An answer is kept once it leads by this many votes, so a disturbed trial decides nothing. */
#define DECISIVE_LEAD 3
/* The other answer must win by this much: a cached write leaves some of its cost to the next. */
#define MARGIN 1.05

/* By question: the other answer's votes, less the usual one's. */
static atomic_int leads[HABIT_END];

static int64_t find_cache_bytes(void)
{
	/* Threads that race to set this agree on the value. */
	static _Atomic int64_t n_bytes;

	if (n_bytes == 0) {
		int64_t reported = sysconf(_SC_LEVEL3_CACHE_SIZE);

		n_bytes = reported > 0 ? MIN(reported, MAX_CACHE_BYTES) : UNKNOWN_CACHE_BYTES;
	}
	return n_bytes;
}

static struct host_habits answer(struct host_habits habits, enum habit_question question,
                                 bool is_other)
{
	if (question == HABIT_STREAMS_ROWS)
		habits.streams_rows = !is_other;
	else
		habits.band_bytes = is_other ? CACHE_LINE_BYTES : BLOCK_BYTES;
	return habits;
}

struct host_habits habits_default(void)
{
	struct host_habits habits = { .cache_bytes = find_cache_bytes() };

	for (enum habit_question question = 0; question < HABIT_END; question++)
		habits = answer(habits, question, leads[question] >= DECISIVE_LEAD);
	return habits;
}

bool habit_is_open(enum habit_question question)
{
	int lead = leads[question];

	return lead > -DECISIVE_LEAD && lead < DECISIVE_LEAD;
}

struct host_habits habit_trial_answer(const struct habit_trial *trial, struct host_habits habits,
                                      bool is_other)
{
	return answer(habits, trial->question, is_other);
}

void habit_trial_end(const struct habit_trial *trial)
{
	double usual = (double)trial->time_ns[false] * (double)trial->n_elements[true];
	double other = (double)trial->time_ns[true] * (double)trial->n_elements[false];

	if (habit_is_open(trial->question))
		leads[trial->question] += other * MARGIN < usual ? 1 : -1;
}
