/* What the GPU benchmarks share: timing, and calls that end the program if they fail. */
#pragma once

#include <tcopy.h>

#include "src/device/cuda/driver.h"

#define MAX_RUNS 2000
#define MIN_RUNS 3
#define CASE_MS 400

#define CUDA(name, ...) check_cuda(#name, driver.name(__VA_ARGS__))

/* Prints the median time of @statement as microseconds, or as a rate if it moves @n_bytes. */
#define MEASURE(name, n_bytes, statement)                                            \
	do {                                                                         \
		struct samples samples = { .end_ns = now_ns() + CASE_MS * 1000000 }; \
		statement;                                                           \
		do {                                                                 \
			samples.start_ns = now_ns();                                 \
			statement;                                                   \
		} while (samples_add(&samples));                                     \
		samples_print(&samples, name, n_bytes);                              \
	} while (0)

struct samples {
	int64_t start_ns, end_ns;
	size_t count;
	int64_t ns[MAX_RUNS];
};

void check(tcopy_status status);
void check_cuda(const char *name, CUresult result);

/* Makes the first GPU's primary context current. */
void start_cuda(void);

/* Ends the sample that began at start_ns. Returns whether more are wanted. */
bool samples_add(struct samples *samples);
void samples_print(struct samples *samples, const char *name, int64_t n_bytes);
