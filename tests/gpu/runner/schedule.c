#include "tests/gpu/runner/schedule.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/base/text.h"
#include "src/base/util.h"
#include "tests/gpu/runner/holder.h"
#include "tests/gpu/runner/process.h"

/* Most of a test's time is spent waiting for CUDA to start, but too many starve each other. */
#define MAX_WIDTH 8

/* A step that has been started. */
struct job {
	struct report_entry entry;
	pid_t guard;
	int64_t start_ms, deadline_ms;
	struct text stop_cause; /* empty unless it is being stopped */
};

/* One part, while it runs. */
struct progress {
	const struct schedule *schedule;
	const struct part *part;
	uint64_t chosen;
	int64_t deadline_ms;
	struct job jobs[MAX_WIDTH];
	size_t n_jobs;
};

void schedule_prepare(struct schedule *schedule)
{
	struct text width = { "" };
	cpu_set_t processors;

	schedule->width = sched_getaffinity(0, sizeof(processors), &processors) == 0
	                          ? MIN(CPU_COUNT(&processors) + 1, MAX_WIDTH)
	                          : MAX_WIDTH;
	text_append(&width, "%zu", schedule->width);
	setenv("TEST_JOBS", width.chars, 1);
}

static void end_job(const struct progress *progress, struct job *job, const char *result,
                    const char *cause)
{
	double seconds = (double)(now_ms() - job->start_ms) / 1000;

	report_end(progress->schedule->report, &job->entry, result, cause, seconds);
	fprintf(stderr, "%s %-16s %5.1f s\n", result, job->entry.step->name, seconds);
}

static void stop_if_due(struct job *job)
{
	if (*job->stop_cause.chars)
		return;
	if (process_was_interrupted())
		text_append(&job->stop_cause, "interrupted");
	else if (now_ms() >= job->deadline_ms)
		text_append(&job->stop_cause, "timed out after %.0f s",
		            (double)(job->deadline_ms - job->start_ms) / 1000);
	else
		return;
	process_stop(job->guard);
}

/* Returns whether the job has ended. */
static bool tend(const struct progress *progress, struct job *job)
{
	struct text cause;
	int status;

	stop_if_due(job);
	if (!process_has_ended(job->guard, &status))
		return false;

	cause = job->stop_cause;
	if (status == 0 || status == EXIT_SKIP) {
		end_job(progress, job, status == 0 ? "pass" : "skip", "");
		return true;
	}
	if (!*cause.chars && status > 128)
		text_append(&cause, "killed by signal %d", status - 128);
	end_job(progress, job, "fail", cause.chars);
	return true;
}

static void wait_until_at_most(struct progress *progress, size_t n_jobs)
{
	while (progress->n_jobs > n_jobs) {
		usleep(PROCESS_POLL_US);
		for (size_t i = progress->n_jobs; i-- > 0;)
			if (tend(progress, &progress->jobs[i]))
				progress->jobs[i] = progress->jobs[--progress->n_jobs];
	}
}

/* When the step must end, to leave later ones the time that is reserved for them. */
static int64_t latest_end_ms(const struct progress *progress, size_t index)
{
	int64_t end_ms = progress->deadline_ms;

	for (size_t i = index + 1; i < progress->part->n_steps; i++)
		if (progress->chosen >> i & 1)
			end_ms -= progress->part->steps[i].reserved_s * INT64_C(1000);
	return end_ms;
}

static void make_room(struct progress *progress, const struct step *step, int64_t end_ms)
{
	wait_until_at_most(progress,
	                   step->company == SIDE_BY_SIDE ? progress->schedule->width - 1 : 0);
	if (step->company == NO_HOLDER)
		holder_stop();
	else if (now_ms() < end_ms)
		holder_start(progress->schedule->report->log, end_ms);
}

static void start_step(struct progress *progress, size_t index)
{
	const struct schedule *schedule = progress->schedule;
	const struct step *step = &progress->part->steps[index];
	int time_s = schedule->step_time_s ? schedule->step_time_s : step->timeout_s;
	int64_t end_ms = latest_end_ms(progress, index);
	bool can_run = !step->needs_runtime || report_is_from_hardware(schedule->report);
	struct job job = { 0 };

	if (can_run)
		make_room(progress, step, end_ms);
	if (process_was_interrupted())
		return;

	job.start_ms = now_ms();
	job.deadline_ms = MIN(job.start_ms + time_s * INT64_C(1000), end_ms);
	report_begin(schedule->report, progress->part, step, &job.entry);
	if (!can_run) {
		end_job(progress, &job, "skip",
		        "the CUDA runtime cannot run on the stand-in driver");
	} else if (job.deadline_ms <= job.start_ms) {
		end_job(progress, &job, "fail", "not run: its part had no time left; try --only");
	} else {
		job.guard = process_start(step->command, job.entry.output);
		progress->jobs[progress->n_jobs++] = job;
		if (step->company != SIDE_BY_SIDE)
			wait_until_at_most(progress, 0);
	}
}

void schedule_run(const struct schedule *schedule, const struct part *part, uint64_t chosen,
                  int64_t start_ms)
{
	int time_s = schedule->part_time_s ? schedule->part_time_s : part->time_s;
	struct progress progress = { .schedule = schedule,
		                     .part = part,
		                     .chosen = chosen,
		                     .deadline_ms = start_ms + time_s * INT64_C(1000) };

	for (size_t i = 0; i < part->n_steps && !process_was_interrupted(); i++)
		if (chosen >> i & 1)
			start_step(&progress, i);
	wait_until_at_most(&progress, 0);
}
