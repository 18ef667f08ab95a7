/*
 * A test file defines its tests with TEST() and is linked into a runner; nothing else lists them.
 * Each file is one Check suite and each test one case, so CK_RUN_SUITE=plan or CK_RUN_CASE=NAME
 * picks some, and CK_EXCLUDE_TAGS="plan copy" leaves those suites out. Every test runs in a process
 * of its own, and TEST_JOBS=N runs N at a time. The runner exits 77 if it skipped every test.
 */
#pragma once

#include <check.h>
#include <string.h>

/* @n_loops runs a test that many times, with _i counting from 0. */
void runner_add(const char *file, const TTest *test, int n_loops);

/* A runner may define these, to run around each test in its process. */
void runner_set_up(void);
void runner_tear_down(void);

/*
 * Ends the test as skipped, for what the machine lacks. Call it in the test's own process, while
 * runner_tear_down() can still pass.
 */
_Noreturn void runner_skip(const char *reason);
void runner_call(void (*body)(int), int loop);

#define TEST_LOOP(name, n_loops)                                                      \
	static void name##_body(int _i);                                              \
	static void name##_call(int loop)                                             \
	{                                                                             \
		runner_call(name##_body, loop);                                       \
	}                                                                             \
	__attribute__((constructor)) static void name##_add(void)                     \
	{                                                                             \
		static const TTest test = { #name, name##_call, __FILE__, __LINE__ }; \
		runner_add(__FILE__, &test, n_loops);                                 \
	}                                                                             \
	static void name##_body(int _i __attribute__((unused)))

#define TEST(name) TEST_LOOP(name, 1)

#define ck_assert_contains(text, part) \
	ck_assert_msg(strstr(text, part), "\"%s\" is missing from: %s", part, text)

/* For the project's own functions, which return a negative number and fill an error. */
#define ck_assert_done(call, error) ck_assert_msg((call) >= 0, "%s: %s", #call, (error).message)

/* Says where the first difference is. */
#define ck_assert_bytes(found, expected, n_bytes) \
	runner_check_bytes(found, expected, n_bytes, __FILE__, __LINE__)
void runner_check_bytes(const void *found, const void *expected, size_t n_bytes, const char *file,
                        int line);

/*
 * Check writes each passed assertion's place to a file, and cannot read that back if a child was
 * killed part way through a write. So only the test's own process writes them.
 */
void runner_mark_point(const char *file, int line);
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define _mark_point(file, line) runner_mark_point(file, line)
