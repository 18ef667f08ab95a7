#include "tests/support/runner.h"

#include <stdio.h>
#include <stdlib.h>

/* Only a hang should reach this. */
#define TIMEOUT_SECONDS 180

static SRunner *runner;

__attribute__((weak)) void runner_set_up(void)
{
}

__attribute__((weak)) void runner_tear_down(void)
{
}

/* One file's tests are added one after another. */
static Suite *suite_of(const char *file)
{
	static char names[128][64];
	static const char *last_file;
	static size_t n_suites;
	static Suite *suite;
	const char *name = basename(file);

	if (last_file && strcmp(file, last_file) == 0)
		return suite;
	if (n_suites == sizeof(names) / sizeof(names[0]))
		abort();

	snprintf(names[n_suites], sizeof(names[0]), "%.*s", (int)strcspn(name, "."), name);
	suite = suite_create(names[n_suites++]);
	last_file = file;
	if (!runner)
		runner = srunner_create(NULL);
	srunner_add_suite(runner, suite);
	return suite;
}

void runner_add(const char *file, const TTest *test, int n_loops)
{
	TCase *tcase;

	if (n_loops == 0)
		return;

	tcase = tcase_create(test->name);
	tcase_set_timeout(tcase, TIMEOUT_SECONDS);
	tcase_add_checked_fixture(tcase, runner_set_up, runner_tear_down);
	tcase_add_loop_test(tcase, test, 0, n_loops);
	suite_add_tcase(suite_of(file), tcase);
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

int main(void)
{
	int n_failed;
	int n_run;

	srunner_run_all(runner, CK_ENV);
	n_failed = srunner_ntests_failed(runner);
	n_run = srunner_ntests_run(runner);
	srunner_free(runner);
	return n_failed == 0 && n_run > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
