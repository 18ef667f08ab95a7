/* The GPU bundle's `run`. It never touches the driver itself, so no step can take it down. */
#include <err.h>
#include <fnmatch.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/text.h"
#include "src/base/util.h"
#include "tests/gpu/runner/holder.h"
#include "tests/gpu/runner/process.h"
#include "tests/gpu/runner/schedule.h"

#define EXIT_USAGE 2
#define MAX_SECONDS 86400

static const char help[] =
	"Usage: run [OUTPUT_DIR] [--only NAME]... [--timeout SECONDS] [--part-time SECONDS] "
	"[--list]\n"
	"Checks and measures tcopy on this machine's first GPU, in three parts: first takes under "
	"3\n"
	"minutes, and second and third under 8 each. It writes report.json and log.txt to "
	"OUTPUT_DIR\n"
	"(gpu-report), and exits 0 if nothing failed.\n"
	"\n"
	"  --only NAME          run just this part or step, or those that match, as in 'bench-*'\n"
	"  --timeout SECONDS    for each step, in place of its own\n"
	"  --part-time SECONDS  for each part, in place of its own\n"
	"  --list               list the parts and their steps\n";

struct run {
	const char *folder;
	bool has_chosen;
	uint64_t chosen[N_PARTS]; /* a bit for each step */
	struct schedule schedule;
};

static void choose(struct run *run, const char *name)
{
	struct text pattern = text_trim(name);
	bool matches = false;

	for (size_t p = 0; p < N_PARTS; p++) {
		for (size_t i = 0; i < parts[p].n_steps; i++) {
			if (fnmatch(pattern.chars, parts[p].name, FNM_CASEFOLD) == 0 ||
			    fnmatch(pattern.chars, parts[p].steps[i].name, FNM_CASEFOLD) == 0) {
				run->chosen[p] |= UINT64_C(1) << i;
				matches = true;
			}
		}
	}
	if (!matches)
		errx(EXIT_USAGE, "there is no step or part %s: --list names them",
		     text_quote(name).chars);
	run->has_chosen = true;
}

static int parse_seconds(const char *option, const char *text)
{
	char *end;
	long seconds = strtol(text, &end, 10);

	if (*end || seconds < 1 || seconds > MAX_SECONDS)
		errx(EXIT_USAGE, "%s takes 1 to %d seconds, not %s", option, MAX_SECONDS,
		     text_quote(text).chars);
	return (int)seconds;
}

static void list_steps(void)
{
	for (size_t p = 0; p < N_PARTS; p++)
		for (size_t i = 0; i < parts[p].n_steps; i++)
			printf("%-7s %s\n", parts[p].name, parts[p].steps[i].name);
}

static void parse_arguments(struct run *run, int argc, char **argv)
{
	static const struct option table[] = {
		{ "only", required_argument, NULL, 'o' },
		{ "timeout", required_argument, NULL, 't' },
		{ "part-time", required_argument, NULL, 'p' },
		{ "list", no_argument, NULL, 'l' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	for (int letter; (letter = getopt_long(argc, argv, "h", table, NULL)) != -1;) {
		if (letter == 'o') {
			choose(run, optarg);
		} else if (letter == 't') {
			run->schedule.step_time_s = parse_seconds("--timeout", optarg);
		} else if (letter == 'p') {
			run->schedule.part_time_s = parse_seconds("--part-time", optarg);
		} else if (letter == 'l') {
			list_steps();
			exit(EXIT_SUCCESS);
		} else {
			fputs(help, letter == 'h' ? stdout : stderr);
			exit(letter == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
		}
	}
	if (argc - optind > 1)
		errx(EXIT_USAGE, "%s is one folder too many", text_quote(argv[optind + 1]).chars);
	run->folder = optind < argc ? argv[optind] : "gpu-report";
}

/* Sets the steps' environment, and returns the commit that the bundle was made from. */
static struct text enter_bundle(void)
{
	char *self = realpath("/proc/self/exe", NULL);
	const char *path = getenv("PATH");
	struct text commit = { "" };
	const char *bundle;
	char *text;
	FILE *file;

	if (!self)
		err(EXIT_FAILURE, "cannot find the bundle");
	bundle = dirname(self);
	if (asprintf(&text, "%s/commit", bundle) < 0 || !(file = fopen(text, "re")) ||
	    !fgets(commit.chars, sizeof(commit.chars), file))
		err(EXIT_FAILURE, "%s is not a whole bundle: its file commit", bundle);
	fclose(file);
	free(text);

	if (asprintf(&text, "%s/bin:%s:/usr/local/cuda/bin", bundle,
	             path ? path : "/usr/bin:/bin") < 0)
		err(EXIT_FAILURE, "cannot set PATH");
	setenv("PATH", text, 1);
	setenv("BUNDLE", bundle, 1);
	setenv("PYTHONUNBUFFERED", "1", 1);
	setenv("PYTHONDONTWRITEBYTECODE", "1", 1);
	free(text);
	free(self);
	return text_trim(commit.chars);
}

int main(int argc, char **argv)
{
	int64_t start_ms = now_ms();
	struct report report;
	struct run run = { .schedule.report = &report };
	bool is_complete;
	bool has_gpu;
	bool ok;

	parse_arguments(&run, argc, argv);
	process_set_up();
	report_init(&report, run.folder, enter_bundle().chars);
	schedule_prepare(&run.schedule);

	schedule_run(&run.schedule, &info_part, UINT64_MAX, start_ms);
	has_gpu = report_count(&report, "pass") == 1;
	/* It tells the tests which of them to run. */
	if (report_is_from_hardware(&report))
		unsetenv("STANDIN_DIR");

	/* The part that runs first pays for the time so far. */
	for (size_t p = 0; has_gpu && p < N_PARTS; p++) {
		if (run.has_chosen && !run.chosen[p])
			continue;
		schedule_run(&run.schedule, &parts[p], run.has_chosen ? run.chosen[p] : UINT64_MAX,
		             start_ms);
		start_ms = now_ms();
	}
	holder_stop();

	is_complete = has_gpu && !process_was_interrupted();
	ok = is_complete && report_count(&report, "fail") == 0;
	report_set(&report, "complete", json_boolean(is_complete));
	report_set(&report, "ok", json_boolean(ok));
	if (!has_gpu)
		puts("There is no usable GPU here, so nothing was checked.");
	report_print_summary(&report, stdout);
	report_print_summary(&report, fdopen(report.log, "a"));
	json_decref(report.root);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
