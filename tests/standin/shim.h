/* As much of CUDA C++ as the kernels use, for a host compiler. */
#pragma once

#include <stdint.h>

#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __global__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__
#define __shared__ static

struct alignas(8) uint2 {
	unsigned x, y;
};

struct alignas(8) float2 {
	float x, y;
};

struct alignas(16) uint4 {
	unsigned x, y, z, w;
};

static struct {
	unsigned x;
} blockIdx, threadIdx;

static void __syncthreads();
template <typename Word> static __forceinline__ Word __ldg(const Word *address);
template <typename Word> static __forceinline__ void __stwb(Word *address, Word value);

static __forceinline__ unsigned __umulhi(unsigned a, unsigned b)
{
	return static_cast<unsigned>(static_cast<uint64_t>(a) * b >> 32);
}
