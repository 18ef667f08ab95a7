/* What faults-job is given, and what it says. */
#pragma once

/* The input has one vector of float32, which counts from 0. */
#define JOB_INPUT "input.safetensors"
#define JOB_KEY "a.key.that.outgrows.the.parsers.buffer"
#define JOB_ROWS 8
#define JOB_COLUMNS 12
#define JOB_COUNT ((int64_t)JOB_ROWS * JOB_COLUMNS)

/* It saves in this folder, and leaves it empty. */
#define JOB_FOLDER "output"
/* It leaves this name, with the transposed matrix in float64, unless it fails twice. */
#define JOB_RESULT "result"
#define JOB_MODEL "model"
#define JOB_TIERED "tiered"

enum job_status {
	JOB_DONE = 0,
	JOB_DONE_AT_SECOND_TRY = 10,
	JOB_FAILED_TWICE = 11,
	JOB_WENT_WRONG = 12,
};
