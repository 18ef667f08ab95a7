/* The real kernels, compiled for the CPU. One launch runs at a time. */
#pragma once

#include <stddef.h>

#include "src/device/cuda/kernels.h"
#include "src/device/cuda/small.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These come after the copy kernels. */
#define CPU_KERNEL_SMALL KERNEL_COUNT
#define CPU_KERNEL_MOVE (KERNEL_COUNT + 1)
#define CPU_KERNEL_COUNT (KERNEL_COUNT + 2)

struct cpu_launch {
	int kernel;
	unsigned n_blocks, n_threads;
	unsigned generation; /* of the GPU, as in sm_90 */
	union {
		struct kernel_arguments arguments;
		struct small_arguments small;
		uint64_t moves;
	};
};

/* GPU addresses that a kernel may use, and where they really are. */
struct cpu_window {
	uint64_t begin, end;
	char *bytes;
};

/* Asked about every access that is misaligned or outside the last window. False ends the launch. */
typedef bool cpu_window_opener(void *context, uint64_t address, size_t n_bytes, bool writing,
                               struct cpu_window *window);

/* Returns -1 if there is no such kernel. */
int cpu_kernel_find(const char *name);

/* Returns false if the kernel uses barriers in a way that cannot be run here. */
bool cpu_kernel_run(const struct cpu_launch *launch, cpu_window_opener *open, void *context);

#ifdef __cplusplus
}
#endif
