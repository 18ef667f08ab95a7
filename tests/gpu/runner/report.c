#include "tests/gpu/runner/report.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "src/base/text.h"
#include "src/base/util.h"

static void save(const struct report *report)
{
	char draft[PATH_MAX];
	char path[PATH_MAX];

	snprintf(draft, sizeof(draft), "%s/report.json.new", report->folder);
	snprintf(path, sizeof(path), "%s/report.json", report->folder);
	if (json_dump_file(report->root, draft, JSON_INDENT(1) | JSON_REAL_PRECISION(5)) < 0 ||
	    rename(draft, path) < 0)
		err(EXIT_FAILURE, "cannot write %s", path);
}

void report_init(struct report *report, const char *folder, const char *commit)
{
	time_t now = time(NULL);
	struct utsname system;
	char path[PATH_MAX];
	char date[32];

	*report = (struct report){ .folder = folder };
	snprintf(path, sizeof(path), "%s/log.txt", folder);
	if ((mkdir(folder, 0777) < 0 && errno != EEXIST) ||
	    (report->log = open(path, O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666)) < 0)
		err(EXIT_FAILURE, "cannot write %s", path);

	uname(&system);
	strftime(date, sizeof(date), "%FT%TZ", gmtime(&now));
	report->root = json_pack("{sb sb sb sn sn ss ss ss ss s[]}", "ok", false, "complete", false,
	                         "hardware", false, "gpu", "driver", "version", PACKAGE_VERSION,
	                         "commit", commit, "kernel", system.release, "date", date, "steps");
	dprintf(report->log, "tcopy %s, commit %s, Linux %s, %s\n", PACKAGE_VERSION, commit,
	        system.release, date);
	save(report);
}

void report_set(struct report *report, const char *key, json_t *value)
{
	json_object_set_new(report->root, key, value);
	save(report);
}

void report_begin(struct report *report, const struct step *step)
{
	report->step = json_pack("{ss ss ss}", "name", step->name, "part", step->part, "result",
	                         "running");
	json_array_append_new(json_object_get(report->root, "steps"), report->step);
	dprintf(report->log, "\n=== %s: %s\n", step->name, step->command);
	report->output_start = lseek(report->log, 0, SEEK_END);
	save(report);
}

/* The stand-in's timings mean nothing, so they are not kept. */
static void take_figure(struct report *report, char *text)
{
	const char *name = strsep(&text, " ");
	const char *value = strsep(&text, " ");

	if (!text || !report_is_from_hardware(report))
		return;
	if (!json_object_get(report->step, "figures"))
		json_object_set_new(report->step, "figures", json_object());
	json_object_set_new(json_object_get(report->step, "figures"), name,
	                    json_pack("{sf ss}", "value", strtod(value, NULL), "unit", text));
}

static void take_fact(struct report *report, char *line)
{
	const char *key = strsep(&line, " ");

	if (!line)
		return;
	if (strcmp(key, "standin") == 0)
		report_set(report, "hardware", json_boolean(strcmp(line, "0") == 0));
	else if (strcmp(key, "gpu") == 0 || strcmp(key, "uuid") == 0 ||
	         strcmp(key, "driver") == 0 || strcmp(key, "module") == 0)
		report_set(report, key, json_string(line));
}

char *report_read_output(struct report *report)
{
	bool is_first = json_array_size(json_object_get(report->root, "steps")) == 1;
	FILE *log = fdopen(dup(report->log), "r");
	char *last = strdup("");
	char *line = NULL;
	size_t capacity;

	if (!log || fseeko(log, report->output_start, SEEK_SET) < 0)
		err(EXIT_FAILURE, "cannot read the log");

	while (getline(&line, &capacity, log) > 0) {
		line[text_valid_length(line, strcspn(line, "\r\n\x1b"))] = '\0';
		if (strncmp(line, "figure ", strlen("figure ")) == 0) {
			take_figure(report, line + strlen("figure "));
		} else if (*line) {
			free(last);
			last = strdup(line);
			if (is_first)
				take_fact(report, line);
		}
	}
	free(line);
	fclose(log);
	return last;
}

void report_end(struct report *report, const char *result, const char *detail, double seconds)
{
	json_object_update_new(report->step,
	                       json_pack("{ss ss% sf}", "result", result, "detail", detail,
	                                 text_valid_length(detail, strlen(detail)), "seconds",
	                                 seconds));
	dprintf(report->log, "--- %s after %.1f s: %s\n", result, seconds, detail);
	save(report);
}

bool report_is_from_hardware(const struct report *report)
{
	return json_is_true(json_object_get(report->root, "hardware"));
}

size_t report_count(const struct report *report, const char *result)
{
	size_t count = 0;
	json_t *step;
	size_t i;

	json_array_foreach(json_object_get(report->root, "steps"), i, step)
		count += strcmp(json_string_value(json_object_get(step, "result")), result) == 0;
	return count;
}
