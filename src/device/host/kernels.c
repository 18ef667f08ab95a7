#include "src/device/host/kernels.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>

#ifdef __x86_64__
#include <cpuid.h>

/* Not every compiler's __builtin_cpu_supports() knows this one. */
static bool has_f16c(void)
{
	unsigned eax, ebx, ecx, edx;

	return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}
#endif

const struct host_kernels *host_kernels_at(enum host_level level)
{
#ifdef __x86_64__
	__builtin_cpu_init();
	if (level == HOST_AVX2 && __builtin_cpu_supports("avx2") && has_f16c())
		return &host_kernels_avx2;
	if (level == HOST_AVX512 && __builtin_cpu_supports("avx512bw") &&
	    __builtin_cpu_supports("avx512dq"))
		return &host_kernels_avx512;
#elif defined(__aarch64__)
	if (level == HOST_NEON)
		return &host_kernels_neon;
#endif
	return level == HOST_PORTABLE ? &host_kernels_portable : NULL;
}

const struct host_kernels *host_kernels_choose(const char *cap)
{
	const struct host_kernels *best = &host_kernels_portable;

	for (enum host_level level = HOST_PORTABLE + 1; level < HOST_LEVEL_END; level++) {
		const struct host_kernels *kernels = host_kernels_at(level);

		if (!kernels || (cap && strcasecmp(cap, best->name) == 0))
			break;
		best = kernels;
	}
	return best;
}

const struct host_kernels *host_kernels_default(void)
{
	/* Threads that race to set this agree on the value. */
	static const struct host_kernels *_Atomic chosen;

	if (!chosen)
		chosen = host_kernels_choose(getenv("TCOPY_HOST_KERNELS"));
	return chosen;
}
