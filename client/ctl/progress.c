/*
 * The line is ASCII and needs no escape sequence, so any terminal shows it. The cursor rests at its
 * start, where the echo of a Ctrl-C cannot push it onto the next line.
 */
#include "client/ctl/progress.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "client/ctl/clock.h"
#include "client/ctl/interrupt.h"
#include "client/ctl/output.h"

#define DEFAULT_COLUMNS 80
#define MAX_COLUMNS 120
#define MIN_BAR_COLUMNS 10
#define RATE_WINDOW_S 3.0
#define MAX_LEFT_S (100 * 3600)

/* The columns that a line may take now: none in a background job, whose terminal is in use. */
static int available_width(void)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	struct winsize size;

	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 ||
	    (foreground > 0 && foreground != getpgrp()))
		return 0;

	/* Some terminals wrap as soon as the last column is written. */
	return MIN(size.ws_col ? size.ws_col : DEFAULT_COLUMNS, MAX_COLUMNS) - 1;
}

static void record(struct progress *progress, uint64_t done_bytes)
{
	double time_s = now_s();

	/* The time before the first byte goes to allocating, and says nothing of the rest. */
	if (progress->time_s > 0 && done_bytes > 0) {
		double step_s = time_s - progress->time_s;
		double weight = RATE_WINDOW_S / (RATE_WINDOW_S + step_s);

		progress->recent_s = progress->recent_s * weight + step_s;
		progress->recent_bytes = progress->recent_bytes * weight +
		                         (double)(done_bytes - progress->done_bytes);
	}
	progress->time_s = time_s;
	progress->done_bytes = done_bytes;
}

/* "850.0 MiB/s  1:05 left", with dashes until there is a rate. */
static struct phrase pace_phrase(const struct progress *progress, uint64_t total_bytes)
{
	double rate = progress->recent_s > 0 ? progress->recent_bytes / progress->recent_s : 0;
	double left_s = rate > 0 ? (double)(total_bytes - progress->done_bytes) / rate : MAX_LEFT_S;
	int left = (int)MIN(left_s + 0.5, MAX_LEFT_S);
	struct phrase pace;
	char *end = pace.chars;

	end += sprintf(end, "%10.10s/s  ", rate > 0 ? size_phrase((uint64_t)rate).chars : "- B");
	if (left == MAX_LEFT_S)
		sprintf(end, "-:-- left");
	else if (left >= 3600)
		sprintf(end, "%d:%02d:%02d left", left / 3600, left / 60 % 60, left % 60);
	else
		sprintf(end, "%d:%02d left", left / 60, left % 60);
	return pace;
}

/* Where @width is short, the total goes first, and then the label and the bar. */
static struct phrase line_phrase(const struct progress *progress, uint64_t total_bytes, int width)
{
	double fraction = (double)progress->done_bytes / (double)total_bytes;
	struct phrase pace = pace_phrase(progress, total_bytes);
	struct phrase line;
	char *end = line.chars;
	int room = width -
	           (int)(strlen(progress->label) + strlen(" [] 100% ") + strlen(pace.chars));
	char total[32];

	snprintf(total, sizeof(total), " of %.10s", size_phrase(total_bytes).chars);
	if (room - (int)strlen(total) < MIN_BAR_COLUMNS)
		*total = '\0';
	room -= (int)strlen(total);

	if (room >= MIN_BAR_COLUMNS) {
		end += sprintf(end, "%s [", progress->label);
		for (int i = 0; i < room; i++)
			*end++ = i < (int)(fraction * room) ? '#' : '-';
		end = stpcpy(end, "] ");
	}
	sprintf(end, "%3d%%%s %.40s", (int)(fraction * 100), total, pace.chars);
	return line;
}

static void draw(struct progress *progress, const char *line, int width)
{
	if (width > 0)
		fprintf(stderr, "\r%-*.*s\r", width, width, line);
	progress->width = *line ? width : 0;
}

bool progress_update(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	struct progress *progress = context;
	int width = available_width();
	bool has_started = progress->time_s > 0;

	/* There is no total while headers are read, and the first report only starts the clock. */
	if (total_bytes > 0)
		record(progress, done_bytes);
	if (total_bytes > 0 && has_started)
		draw(progress, line_phrase(progress, total_bytes, width).chars, width);
	return !interrupt_is_pending();
}

void progress_clear(struct progress *progress)
{
	int width = available_width();

	draw(progress, "", MIN(progress->width, width));
}
