/* The report on one screen: what failed, what was skipped, and the benchmarks side by side. */
#include <string.h>

#include "src/base/util.h"
#include "tests/gpu/runner/report.h"

#define SCREEN_COLUMNS 100

/* A benchmark names its figures CASE.CONTENDER. */
static const char *const contenders[] = { "tcopy", "CUDA", "PyTorch" };

static const char *string_at(const json_t *object, const char *key)
{
	const char *string = json_string_value(json_object_get(object, key));

	return string ? string : "unknown";
}

static void print_steps(const json_t *all, const char *result, const char *label, FILE *stream)
{
	json_t *step;
	size_t i;

	json_array_foreach(all, i, step)
		if (strcmp(string_at(step, "result"), result) == 0)
			fprintf(stream, "%s %-16s %.*s\n", label, string_at(step, "name"),
			        SCREEN_COLUMNS - 22, string_at(step, "detail"));
}

/* The tests and stages that steps left out. Returns how many. */
static size_t print_inner_skips(const json_t *all, FILE *stream)
{
	size_t count = 0;
	json_t *step;
	size_t i;

	json_array_foreach(all, i, step) {
		json_t *skipped = json_object_get(step, "skipped");
		const char *name;
		json_t *reason;

		json_object_foreach(skipped, name, reason)
			fprintf(stream, "skip %-16s %s: %s\n", string_at(step, "name"), name,
			        json_string_value(reason));
		count += json_object_size(skipped);
	}
	return count;
}

/* These probes pass whenever the data is right, and their findings still matter. */
static void print_findings(const json_t *all, FILE *stream)
{
	json_t *step;
	size_t i;

	json_array_foreach(all, i, step) {
		const char *name = string_at(step, "name");

		if (strcmp(name, "outlive-exporter") == 0 || strcmp(name, "killed-writer") == 0)
			fprintf(stream, "note %-16s %s\n", name, string_at(step, "detail"));
	}
}

static void print_case(const json_t *figures, const char *name, int length, FILE *stream)
{
	fprintf(stream, "%-28.*s %-5s", length, name,
	        string_at(json_object_get(figures, name), "unit"));
	for (size_t i = 0; i < ARRAY_SIZE(contenders); i++) {
		char key[128];
		json_t *value;

		snprintf(key, sizeof(key), "%.*s.%s", length, name, contenders[i]);
		value = json_object_get(json_object_get(figures, key), "value");
		if (value)
			fprintf(stream, " %9.1f", json_number_value(value));
		else
			fprintf(stream, " %9s", "-");
	}
	fputc('\n', stream);
}

static void print_benchmarks(const json_t *all, FILE *stream)
{
	json_t *figures = json_object();
	json_t *printed = json_object();
	const char *name;
	json_t *value;
	size_t i;

	json_array_foreach(all, i, value)
		if (strncmp(string_at(value, "name"), "bench-", strlen("bench-")) == 0)
			json_object_update(figures, json_object_get(value, "figures"));

	if (json_object_size(figures) > 0)
		fprintf(stream, "%34s %9s %9s %9s\n", "", contenders[0], contenders[1],
		        contenders[2]);
	json_object_foreach(figures, name, value) {
		const char *dot = strrchr(name, '.');
		char row[64];

		snprintf(row, sizeof(row), "%.*s", dot ? (int)(dot - name) : 0, name);
		if (dot && !json_object_get(printed, row))
			print_case(figures, name, (int)(dot - name), stream);
		json_object_set_new(printed, row, json_true());
	}
	json_decref(printed);
	json_decref(figures);
}

void report_print_summary(const struct report *report, FILE *stream)
{
	const json_t *all = json_object_get(report->root, "steps");
	size_t n_inner_skips;

	fprintf(stream, "%s, driver for CUDA %s, commit %s\n", string_at(report->root, "gpu"),
	        string_at(report->root, "driver"), string_at(report->root, "commit"));
	if (!report_is_from_hardware(report))
		fputs("NOT FROM HARDWARE: this run shows nothing about any GPU.\n", stream);
	print_benchmarks(all, stream);
	print_findings(all, stream);
	print_steps(all, "skip", "skip", stream);
	n_inner_skips = print_inner_skips(all, stream);
	print_steps(all, "fail", "FAIL", stream);
	fprintf(stream, "Details are in %s/report.json and log.txt.\n", report->folder);
	fprintf(stream, "%zu passed, %zu failed, %zu skipped", report_count(report, "pass"),
	        report_count(report, "fail"), report_count(report, "skip"));
	if (n_inner_skips > 0)
		fprintf(stream, ", and %zu skipped within steps", n_inner_skips);
	fputc('\n', stream);
}
