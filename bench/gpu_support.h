/* What the GPU benchmarks share besides: driver calls that end the program if they fail. */
#pragma once

#include "bench/support.h"
#include "src/device/cuda/driver.h"

#define CUDA(name, ...) check_cuda(#name, driver.name(__VA_ARGS__))

void check_cuda(const char *name, CUresult result);

/* Makes the first GPU's primary context current. */
void start_cuda(void);
