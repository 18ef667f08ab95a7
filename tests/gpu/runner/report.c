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

static void output_path(const struct report *report, const struct step *step, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s.running", report->folder, step->name);
}

void report_begin(struct report *report, const struct part *part, const struct step *step,
                  struct report_entry *entry)
{
	char path[PATH_MAX];

	output_path(report, step, path);
	entry->step = step;
	entry->output = open(path, O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
	if (entry->output < 0)
		err(EXIT_FAILURE, "cannot write %s", path);

	entry->object = json_pack("{ss ss ss}", "name", step->name, "part", part->name, "result",
	                          "running");
	json_array_append_new(json_object_get(report->root, "steps"), entry->object);
	save(report);
}

/* The object under @key, made at first use. */
static json_t *section_of(json_t *step, const char *key)
{
	if (!json_object_get(step, key))
		json_object_set_new(step, key, json_object());
	return json_object_get(step, key);
}

/* The stand-in's timings mean nothing, so they are not kept. */
static void take_figure(const struct report *report, json_t *step, char *text)
{
	const char *name = strsep(&text, " ");
	const char *value = strsep(&text, " ");

	if (text && report_is_from_hardware(report))
		json_object_set_new(
			section_of(step, "figures"), name,
			json_pack("{sf ss}", "value", strtod(value, NULL), "unit", text));
}

static void take_skip(json_t *step, char *text)
{
	const char *name = strsep(&text, ":");

	if (text)
		json_object_set_new(section_of(step, "skipped"), name,
		                    json_string(text + strspn(text, " ")));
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

/* Returns the last line, for free(). */
static char *take_output(struct report *report, const struct report_entry *entry)
{
	FILE *output = fdopen(entry->output, "r");
	char *last = strdup("");
	char *line = NULL;
	size_t capacity;

	if (!output || fseeko(output, 0, SEEK_SET) < 0)
		err(EXIT_FAILURE, "cannot read the output of %s", entry->step->name);

	while (getline(&line, &capacity, output) > 0) {
		dprintf(report->log, "%.*s\n", (int)strcspn(line, "\n"), line);
		line[text_valid_length(line, strcspn(line, "\r\n\x1b"))] = '\0';
		if (strncmp(line, "figure ", strlen("figure ")) == 0) {
			take_figure(report, entry->object, line + strlen("figure "));
		} else if (strncmp(line, "skipped ", strlen("skipped ")) == 0) {
			take_skip(entry->object, line + strlen("skipped "));
		} else if (*line) {
			free(last);
			last = strdup(line);
			if (entry->step == info_part.steps)
				take_fact(report, line);
		}
	}
	free(line);
	fclose(output);
	return last;
}

void report_end(struct report *report, struct report_entry *entry, const char *result,
                const char *cause, double seconds)
{
	struct text detail = { "" };
	char path[PATH_MAX];
	char *last_line;

	dprintf(report->log, "\n=== %s: %s\n", entry->step->name, entry->step->command);
	last_line = take_output(report, entry);
	text_append(&detail, "%s%s%s", cause, *cause && *last_line ? ", at: " : "", last_line);
	free(last_line);
	dprintf(report->log, "--- %s after %.1f s: %s\n", result, seconds, detail.chars);
	output_path(report, entry->step, path);
	unlink(path);

	json_object_update_new(entry->object,
	                       json_pack("{ss ss% sf}", "result", result, "detail", detail.chars,
	                                 text_valid_length(detail.chars, strlen(detail.chars)),
	                                 "seconds", seconds));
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
