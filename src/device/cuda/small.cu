/*
 * The kernel that writes bytes out of its own arguments. Part of kernels.cu, and under its
 * rules.
 */
#include "src/device/cuda/small.h"

static __device__ __forceinline__ void write_small(const small_arguments &arguments)
{
	const small_target &target = arguments.targets[blockIdx.x];

	for (uint32_t i = threadIdx.x; i < target.n_words; i += SMALL_THREADS)
		__stwb(reinterpret_cast<uint32_t *>(target.address) + i,
		       arguments.words[target.first_word + i]);
}

extern "C" __global__ void __launch_bounds__(SMALL_THREADS)
	tcopy_write_small(const __grid_constant__ small_arguments arguments)
{
	write_small(arguments);
}
