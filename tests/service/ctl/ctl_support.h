/* For tests of files and of tcopyctl: safetensors files, and tcopyctl as a process. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* How many files are in the test's working folder, which is also its $TMPDIR. */
int scratch_count_files(void);

/* Writes a safetensors file, without padding its header. */
void file_write(const char *path, const char *json, const void *data, size_t n_data_bytes);

struct file {
	json_t *header;
	char *data;
	size_t n_data_bytes;
};

/* Splits a safetensors file, without the library's help. Valid until the next call. */
const struct file *file_read(const char *path);

/* Checks a tensor's entry, as in "F32 [2,3]", and its bytes. */
void file_assert_tensor(const struct file *file, const char *key, const char *description,
                        const void *bytes, size_t n_bytes);

struct outcome {
	int status;
	char out[1 << 18];
	char err[1 << 12];
};

/* Runs a line of shell. Valid until the next call. */
const struct outcome *shell(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Runs a line that must succeed and print nothing on standard error. Gives its standard output. */
#define shell_ok(...) outcome_assert_ok(shell(__VA_ARGS__))
const char *outcome_assert_ok(const struct outcome *outcome);

/* Checks that tcopyctl, given @arguments, exits with @status and says why. */
void ctl_assert_fails(const char *arguments, int status, const char *cause);

/* Checks that @json is valid, and that its member @key, or all of it, is @expected when compact. */
void assert_json(const char *json, const char *key, const char *expected);

/* It may be called before the tests start. */
bool is_on_path(const char *program);
