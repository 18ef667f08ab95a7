/* How timings settle the host's habits. */
#include "src/device/host/habits.h"

#include "tests/support/runner.h"

/* The other answer copied twice as many elements. */
static void vote(int64_t usual_ns, int64_t other_ns)
{
	habit_trial_end(
		&(struct habit_trial){ HABIT_STREAMS_ROWS, { 1, 2 }, { usual_ns, 2 * other_ns } });
}

TEST(an_answer_is_kept_once_it_has_a_clear_lead)
{
	int64_t band_bytes = habits_default().band_bytes;

	vote(100, 80);
	vote(100, 500);
	vote(100, 80);
	vote(100, 80);
	ck_assert(habit_is_open(HABIT_STREAMS_ROWS) && habits_default().streams_rows);

	vote(100, 80);
	vote(100, 500);
	ck_assert(!habit_is_open(HABIT_STREAMS_ROWS) && !habits_default().streams_rows);
	ck_assert_int_eq(habits_default().band_bytes, band_bytes);
}

TEST(a_near_tie_keeps_the_usual_answer)
{
	for (int i = 0; i < 3; i++)
		vote(100, 98);
	ck_assert(!habit_is_open(HABIT_STREAMS_ROWS) && habits_default().streams_rows);
}
