#include "tests/support/runner.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/util.h"

/* Only a hang should reach this. */
#define TIMEOUT_SECONDS 180
#define EXIT_SKIP 77

/* One file's tests are next to each other. */
static struct entry {
	char suite[64];
	const TTest *test;
	int n_loops;
} entries[1024];
static size_t n_entries;

struct tally {
	int n_run, n_failed, n_skipped;
};

/* This job's, in memory that its tests' processes share. */
static struct tally *tally;

static pid_t test_pid;
static jmp_buf test_end;
static char skip_reason[256];

__attribute__((weak)) void runner_set_up(void)
{
}

__attribute__((weak)) void runner_tear_down(void)
{
}

static void set_up(void)
{
	test_pid = getpid();
	skip_reason[0] = '\0';
	runner_set_up();
}

/* A test whose tear-down fails has failed, and is not also counted as skipped. */
static void tear_down(void)
{
	runner_tear_down();
	if (skip_reason[0]) {
		dprintf(STDOUT_FILENO, "skipped %s: %s\n", tcase_name(), skip_reason);
		tally->n_skipped++;
	}
}

void runner_call(void (*body)(int), int loop)
{
	if (setjmp(test_end) == 0)
		body(loop);
}

void runner_skip(const char *reason)
{
	ck_assert_msg(getpid() == test_pid, "a child cannot skip its test: %s", reason);
	ck_assert_msg(*reason, "a skip needs a reason");
	snprintf(skip_reason, sizeof(skip_reason), "%s", reason);
	longjmp(test_end, 1);
}

void runner_mark_point(const char *file, int line)
{
	if (getpid() == test_pid)
		(_mark_point)(file, line);
}

void runner_add(const char *file, const TTest *test, int n_loops)
{
	const char *name = basename(file);
	struct entry *entry = &entries[n_entries];

	if (n_loops == 0)
		return;
	if (n_entries++ == ARRAY_SIZE(entries))
		abort();

	*entry = (struct entry){ .test = test, .n_loops = n_loops };
	snprintf(entry->suite, sizeof(entry->suite), "%.*s", (int)strcspn(name, "."), name);
}

void runner_check_bytes(const void *found, const void *expected, size_t n_bytes, const char *file,
                        int line)
{
	const unsigned char *ours = found;
	const unsigned char *theirs = expected;

	for (size_t i = 0; i < n_bytes; i++)
		if (ours[i] != theirs[i])
			ck_abort_msg("%s:%d: byte %zu of %zu is %#x, not %#x", file, line, i,
			             n_bytes, ours[i], theirs[i]);
}

/* Runs every @n_jobs-th test. */
static void run_share(size_t job, size_t n_jobs)
{
	SRunner *runner = srunner_create(NULL);
	Suite *suite = NULL;

	for (size_t i = job; i < n_entries; i += n_jobs) {
		TCase *tcase = tcase_create(entries[i].test->name);

		if (!suite || strcmp(entries[i].suite, entries[i - n_jobs].suite) != 0) {
			suite = suite_create(entries[i].suite);
			srunner_add_suite(runner, suite);
		}
		tcase_set_tags(tcase, entries[i].suite);
		tcase_set_timeout(tcase, TIMEOUT_SECONDS);
		tcase_add_checked_fixture(tcase, set_up, tear_down);
		tcase_add_loop_test(tcase, entries[i].test, 0, entries[i].n_loops);
		suite_add_tcase(suite, tcase);
	}

	srunner_run_all(runner, CK_ENV);
	tally->n_run = srunner_ntests_run(runner);
	tally->n_failed = srunner_ntests_failed(runner);
	srunner_free(runner);
}

static struct tally run_all(size_t n_jobs)
{
	struct tally *tallies = mmap(NULL, n_jobs * sizeof(*tallies), PROT_READ | PROT_WRITE,
	                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct tally sum = { 0 };

	for (size_t job = 0; job < n_jobs; job++) {
		tally = &tallies[job];
		/* What a job that never finishes counts as. */
		*tally = (struct tally){ .n_run = 1, .n_failed = 1 };
		if (n_jobs == 1) {
			run_share(job, n_jobs);
		} else if (fork() == 0) {
			run_share(job, n_jobs);
			exit(EXIT_SUCCESS);
		}
	}
	while (n_jobs > 1 && wait(NULL) > 0)
		;

	for (size_t job = 0; job < n_jobs; job++) {
		sum.n_run += tallies[job].n_run;
		sum.n_failed += tallies[job].n_failed;
		sum.n_skipped += tallies[job].n_skipped;
	}
	return sum;
}

int main(void)
{
	const char *jobs = getenv("TEST_JOBS");
	size_t n_jobs = jobs ? MIN(strtoul(jobs, NULL, 10), n_entries) : 1;
	struct tally sum = run_all(MAX(n_jobs, 1));

	printf("%d passed, %d failed, %d skipped\n",
	       MAX(sum.n_run - sum.n_failed - sum.n_skipped, 0), sum.n_failed, sum.n_skipped);
	if (sum.n_failed > 0 || sum.n_run == 0)
		return EXIT_FAILURE;
	return sum.n_skipped == sum.n_run ? EXIT_SKIP : EXIT_SUCCESS;
}
