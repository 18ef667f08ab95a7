/* The GPU bundle's `run`. It never touches the driver itself, so no step can take it down. */
#include <err.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "src/base/text.h"
#include "src/base/util.h"
#include "tests/gpu/runner/process.h"
#include "tests/gpu/runner/report.h"

#define EXIT_USAGE 2
/* Leaves the last step time to die within 8 minutes. */
#define BUDGET_S 470

static const char help[] =
	"Usage: run [OUTPUT_DIR] [--only NAME]... [--timeout SECONDS] [--list]\n"
	"Checks and measures tcopy on this machine's first GPU, in under 8 minutes. It writes\n"
	"report.json and log.txt to OUTPUT_DIR (gpu-report), and exits 0 if nothing failed.\n"
	"\n"
	"  --only NAME        run just this step or this part\n"
	"  --timeout SECONDS  for each step, in place of its own\n"
	"  --list             list the parts and their steps\n";

struct run {
	const char *folder;
	uint64_t chosen; /* a bit for each step; none means all */
	int timeout_s;
	int64_t deadline_ms;
	struct report report;
};

static void choose(struct run *run, const char *name)
{
	struct text wanted = text_trim(name);
	uint64_t matches = 0;

	for (size_t i = 0; i < n_steps; i++)
		if (strcasecmp(wanted.chars, steps[i].name) == 0 ||
		    strcasecmp(wanted.chars, steps[i].part) == 0)
			matches |= UINT64_C(1) << i;
	if (!matches)
		errx(EXIT_USAGE, "there is no step or part %s: --list names them",
		     text_quote(name).chars);
	run->chosen |= matches;
}

static int parse_seconds(const char *text)
{
	char *end;
	long seconds = strtol(text, &end, 10);

	if (*end || seconds < 1 || seconds > BUDGET_S)
		errx(EXIT_USAGE, "--timeout takes 1 to %d seconds, not %s", BUDGET_S,
		     text_quote(text).chars);
	return (int)seconds;
}

static void parse_arguments(struct run *run, int argc, char **argv)
{
	static const struct option table[] = {
		{ "only", required_argument, NULL, 'o' },
		{ "timeout", required_argument, NULL, 't' },
		{ "list", no_argument, NULL, 'l' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	for (int letter; (letter = getopt_long(argc, argv, "h", table, NULL)) != -1;) {
		if (letter == 'o') {
			choose(run, optarg);
		} else if (letter == 't') {
			run->timeout_s = parse_seconds(optarg);
		} else if (letter == 'l') {
			for (size_t i = 0; i < n_steps; i++)
				printf("%-10s %s\n", steps[i].part, steps[i].name);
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

/* Returns the result, and words the reason for it. */
static const char *attempt(struct run *run, const struct step *step, struct text *detail)
{
	int64_t own_ms = (run->timeout_s ? run->timeout_s : step->timeout_s) * INT64_C(1000);
	int64_t timeout_ms = MIN(own_ms, run->deadline_ms - now_ms());
	struct text lookup = { "" };
	char *last_line;
	int status;

	if (step->needs_runtime && !report_is_from_hardware(&run->report)) {
		text_append(detail, "the CUDA runtime cannot run on the stand-in driver");
		return "skip";
	}
	if (timeout_ms <= 0) {
		text_append(detail, "not run: earlier steps took all of the %d s; try --only",
		            BUDGET_S);
		return "fail";
	}
	if (step->program) {
		text_append(&lookup, "command -v %s", step->program);
		if (process_run(lookup.chars, run->report.log, timeout_ms) > 0) {
			text_append(detail, "%s is not on PATH", step->program);
			return "skip";
		}
	}

	status = process_run(step->command, run->report.log, timeout_ms);
	if (status == PROCESS_TIMED_OUT)
		text_append(detail, "timed out after %.0f s", (double)timeout_ms / 1000);
	else if (status == PROCESS_INTERRUPTED)
		text_append(detail, "interrupted");
	else if (status > 128)
		text_append(detail, "killed by signal %d", status - 128);

	last_line = report_read_output(&run->report);
	text_append(detail, "%s%s", *detail->chars && *last_line ? ", at: " : "", last_line);
	free(last_line);
	return status == 0 ? "pass" : status == EXIT_SKIP ? "skip" : "fail";
}

static bool run_step(struct run *run, const struct step *step)
{
	struct text detail = { "" };
	int64_t start_ms = now_ms();
	const char *result;
	double seconds;

	report_begin(&run->report, step);
	result = attempt(run, step, &detail);
	seconds = (double)(now_ms() - start_ms) / 1000;
	report_end(&run->report, result, detail.chars, seconds);
	fprintf(stderr, "%s %-16s %5.1f s\n", result, step->name, seconds);
	return strcmp(result, "pass") == 0;
}

int main(int argc, char **argv)
{
	struct run run = { .deadline_ms = now_ms() + BUDGET_S * 1000 };
	bool has_gpu;
	bool ok;

	parse_arguments(&run, argc, argv);
	process_set_up();
	report_init(&run.report, run.folder, enter_bundle().chars);

	has_gpu = run_step(&run, &first_step);
	/* It tells the tests which of them to run. */
	if (report_is_from_hardware(&run.report))
		unsetenv("STANDIN_DIR");
	for (size_t i = 0; has_gpu && i < n_steps && !process_was_interrupted(); i++)
		if (!run.chosen || run.chosen >> i & 1)
			run_step(&run, &steps[i]);

	ok = has_gpu && !process_was_interrupted() && report_count(&run.report, "fail") == 0;
	report_set(&run.report, "complete", json_boolean(has_gpu && !process_was_interrupted()));
	report_set(&run.report, "ok", json_boolean(ok));
	if (!has_gpu)
		puts("There is no usable GPU here, so nothing was checked.");
	report_print_summary(&run.report, stdout);
	report_print_summary(&run.report, fdopen(run.report.log, "a"));
	json_decref(run.report.root);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
