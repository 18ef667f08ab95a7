/*
 * What processors with the same instructions disagree on. Every choice gives the same bits.
 *
 * No list of models decides. A process's first large copies try both answers to a question on
 * alternate chunks, which they had to copy anyway, and the faster answer is kept.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct host_habits {
	int64_t cache_bytes; /* a copy that reads and writes more would not stay in the cache */
	bool streams_rows;   /* else only transposes write past the cache */
	int64_t band_bytes;  /* the least for stream_transpose */
};

enum habit_question {
	HABIT_STREAMS_ROWS,
	HABIT_BAND_BYTES,
	HABIT_END
};

/* One copy's timing of a question: by answer, the usual one and then the other. */
struct habit_trial {
	enum habit_question question;
	_Atomic int64_t n_elements[2], time_ns[2];
};

struct host_habits habits_default(void);

bool habit_is_open(enum habit_question question);
struct host_habits habit_trial_answer(const struct habit_trial *trial, struct host_habits habits,
                                      bool is_other);
/* Counts it as one vote. */
void habit_trial_end(const struct habit_trial *trial);
