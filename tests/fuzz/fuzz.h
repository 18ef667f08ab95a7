/* What libFuzzer calls, and what all the targets need. */
#pragma once

#include <stdbool.h>

#include "src/base/error.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *input, size_t n_bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t n_bytes, size_t max_bytes, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *input, size_t n_bytes, size_t max_bytes);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
#define REQUIRE_OK(result, error) \
	((result) >= 0 ? (void)0 : fuzz_fail(__FILE__, __LINE__, (error)->message))

_Noreturn void fuzz_fail(const char *file, int line, const char *what);

/* Whatever the input, a message is one line of UTF-8. */
void fuzz_check_message(const char *message, size_t n_bytes);
void fuzz_check_error(const struct error *error);

size_t fuzz_count_descriptors(void);

/* A path in this process's own folder, which goes when the process ends. */
const char *fuzz_path(const char *name);
