/*
 * The command top. A frame is a JSON value, which is printed as it is or drawn. The terminal is in
 * its usual state between two frames, so any signal may end the program.
 */
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "client/ctl/channels.h"
#include "client/ctl/clock.h"
#include "client/ctl/command.h"
#include "client/ctl/names.h"
#include "client/ctl/report.h"
#include "client/ctl/tables.h"

/* The four lines at the top, each table's heading and gap, and the cursor's line. */
#define FIXED_LINES 11

#define CLEAR_AND_STOP_WRAPPING "\033[H\033[J\033[?7l"
#define WRAP_AGAIN "\033[?7h"

/* The daemon's counters at the end of the last frame. */
struct sample {
	bool is_taken;
	double time_s;
	long long pid, n_requests, n_errors;
	json_t *channels;
};

static int compare_clients(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left;
	const json_t *b = *(json_t *const *)right;
	long long difference = integer_at(b, "bytes") - integer_at(a, "bytes");

	if (difference == 0)
		difference = integer_at(a, "pid") - integer_at(b, "pid");
	return (difference > 0) - (difference < 0);
}

/* Those that are moving, and then those used last. */
static int compare_names(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left;
	const json_t *b = *(json_t *const *)right;
	double difference = !*string_at(a, "moving_to") - !*string_at(b, "moving_to");

	if (difference == 0)
		difference = json_number_value(json_object_get(a, "idle_seconds")) -
		             json_number_value(json_object_get(b, "idle_seconds"));
	if (difference == 0)
		return strcmp(string_at(a, "name"), string_at(b, "name"));
	return difference > 0 ? 1 : -1;
}

static json_t *sort(const json_t *report, int (*compare)(const void *, const void *))
{
	size_t count = json_array_size(report);
	json_t **rows = allocate((count + 1) * sizeof(json_t *));
	json_t *sorted = json_array();

	for (size_t i = 0; i < count; i++)
		rows[i] = json_array_get(report, i);
	qsort(rows, count, sizeof(json_t *), compare);
	for (size_t i = 0; i < count; i++)
		json_array_append(sorted, rows[i]);
	free(rows);
	return sorted;
}

static json_t *find_superseded(const json_t *clients)
{
	json_t *superseded = json_array();
	const json_t *client, *hold;
	size_t i, j;

	json_array_foreach(clients, i, client)
		json_array_foreach(json_object_get(client, "holds"), j, hold)
			if (json_is_true(json_object_get(hold, "superseded")))
				json_array_append_new(
					superseded, json_pack("{ss sI sI sI ss}", "name",
				                              string_at(hold, "name"), "version",
				                              integer_at(hold, "version"), "pid",
				                              integer_at(client, "pid"), "uid",
				                              integer_at(client, "uid"), "command",
				                              string_at(client, "command")));
	return superseded;
}

static struct sample sample_status(const json_t *status)
{
	return (struct sample){ status != NULL, now_s(), integer_at(status, "pid"),
		                integer_at(status, "requests"),
		                .n_errors = integer_at(status, "errors") };
}

/*
 * A listing takes any number of requests, so these are counted between two frames, where only one
 * is top's own. A new daemon counts from zero, so there are no rates across a restart.
 */
static void add_rates(json_t *frame, const struct sample *last, const struct sample *now)
{
	long long n_requests = now->n_requests - last->n_requests - 1;
	long long n_errors = now->n_errors - last->n_errors;
	bool known = last->is_taken && now->pid == last->pid && n_requests >= 0 && n_errors >= 0;
	double span_s = now->time_s - last->time_s;

	json_object_set_new(frame, "requests_per_second",
	                    known ? json_real((double)n_requests / span_s) : json_null());
	json_object_set_new(frame, "errors_per_second",
	                    known ? json_real((double)n_errors / span_s) : json_null());
}

/* NULL if the daemon does not answer. */
static json_t *take_frame(tcopy_client *client, struct sample *last)
{
	json_t *before = report_try(client, tcopy_report_status);
	struct sample start = sample_status(before);
	json_t *clients = before ? report_try(client, tcopy_report_clients) : NULL;
	json_t *names = clients ? report_try(client, tcopy_report_names) : NULL;
	json_t *channels = names ? report_try(client, tcopy_report_channels) : NULL;
	json_t *status = channels ? report_try(client, tcopy_report_status) : NULL;
	struct sample end = sample_status(status);
	json_t *frame = NULL;

	if (status) {
		frame = json_pack("{sO so so sO}", "status", status, "clients",
		                  sort(clients, compare_clients), "names",
		                  sort(names, compare_names), "channels", channels);
		json_object_set_new(frame, "superseded",
		                    find_superseded(json_object_get(frame, "clients")));
		add_rates(frame, last, &start);
		end.channels = json_deep_copy(channels);
		channels_add_rates(channels, last->channels, end.time_s - last->time_s);
	}
	json_decref(last->channels);
	*last = end;
	json_decref(before);
	json_decref(clients);
	json_decref(names);
	json_decref(channels);
	json_decref(status);
	return frame;
}

static void print_superseded(const json_t *superseded)
{
	struct columns columns = columns_start(
		"lrrrl", (const char *[]){ "SUPERSEDED", "VERSION", "PID", "UID", "HELD BY" });
	const json_t *hold;
	size_t i;

	json_array_foreach(superseded, i, hold) {
		columns_add(&columns, "%s", string_at(hold, "name"));
		columns_add(&columns, "%lld", integer_at(hold, "version"));
		columns_add(&columns, "%lld", integer_at(hold, "pid"));
		columns_add(&columns, "%lld", integer_at(hold, "uid"));
		columns_add(&columns, "%s", string_at(hold, "command"));
	}
	columns_finish(&columns);
}

/* In a heading and at most @n_lines more, after a gap. It shortens @rows. */
static void print_first(json_t *rows, size_t n_lines, void (*print)(const json_t *))
{
	size_t count = json_array_size(rows);

	while (count > n_lines && json_array_size(rows) >= n_lines)
		json_array_remove(rows, json_array_size(rows) - 1);
	putchar('\n');
	print(rows);
	if (count > n_lines)
		printf("and %zu more\n", count - json_array_size(rows));
}

/*
 * Takes @frame. Of the lines that are left in turn, channels get up to a third, names a third, and
 * superseded versions half.
 */
static void draw(json_t *frame, size_t n_lines)
{
	const json_t *status = json_object_get(frame, "status");
	const json_t *devices = json_object_get(status, "devices");
	const json_t *requests = json_object_get(frame, "requests_per_second");
	json_t *superseded = json_object_get(frame, "superseded");
	json_t *channels = json_object_get(frame, "channels");
	json_t *names = json_object_get(frame, "names");
	size_t n_taken = FIXED_LINES + json_array_size(devices) +
	                 (json_array_size(channels) ? 2 : 0) + (json_array_size(names) ? 2 : 0);
	size_t n_for_rows = MAX(n_lines, n_taken + 3) - n_taken;
	size_t n_channels = MIN(json_array_size(channels), n_for_rows / 3);
	size_t n_names = MIN(json_array_size(names), (n_for_rows - n_channels) / 3);
	size_t n_free = n_for_rows - n_channels - n_names;
	size_t n_superseded = MIN(json_array_size(superseded), n_free / 2);

	printf("tcopyd %s, pid %lld: %lld clients, %lld names, %lld tensors\n",
	       printable(string_at(status, "version")).chars, integer_at(status, "pid"),
	       integer_at(status, "clients"), integer_at(status, "names"),
	       integer_at(status, "tensors"));
	if (json_is_real(requests))
		printf("%.1f requests/s, %.1f errors/s\n", json_real_value(requests),
		       json_real_value(json_object_get(frame, "errors_per_second")));
	else
		puts("- requests/s, - errors/s");
	print_disk_and_moves(status);
	putchar('\n');
	print_devices(devices);
	if (n_names > 0)
		print_first(names, n_names, print_name_tiers);
	if (n_channels > 0)
		print_first(channels, n_channels, print_channels);
	print_first(json_object_get(frame, "clients"), n_free - n_superseded, print_clients);
	if (n_superseded > 0)
		print_first(superseded, n_superseded, print_superseded);
	json_decref(frame);
}

/* Returns only if the terminal is gone. */
static int watch(tcopy_client *client, double interval_s)
{
	static char buffer[1 << 16];
	struct sample last = { 0 };

	/* A frame goes out in one write, so that it does not flicker. */
	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	for (;; sleep_for(interval_s)) {
		json_t *frame = take_frame(client, &last);
		struct winsize size = { 0 };

		ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
		fputs(CLEAR_AND_STOP_WRAPPING, stdout);
		if (frame) {
			draw(frame, size.ws_row ? size.ws_row : 24);
			fputs(WRAP_AGAIN, stdout);
		} else {
			printf(WRAP_AGAIN "Waiting for the daemon: %s\n",
			       printable(tcopy_last_error()).chars);
		}
		if (fflush(stdout) != 0)
			break;
	}
	json_decref(last.channels);
	return EXIT_FAILURE;
}

int command_top(tcopy_client *client, const struct arguments *arguments)
{
	double interval_s = arguments->given & OPTION(INTERVAL) ? arguments->interval_s : 1;
	const char *terminal = getenv("TERM");
	bool as_json = arguments->given & OPTION(JSON);
	struct sample last = { 0 };
	json_t *frame;

	if (!as_json && isatty(STDOUT_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0))
		return watch(client, interval_s);

	/* A rate takes two looks. */
	json_decref(take_frame(client, &last));
	sleep_for(interval_s);
	frame = take_frame(client, &last);
	json_decref(last.channels);
	if (!frame)
		return fail_to("get the status");

	if (as_json)
		print_json(frame);
	else
		draw(frame, SIZE_MAX);
	return 0;
}
