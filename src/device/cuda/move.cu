/* The kernel that makes a list of moves, one for each block. Part of kernels.cu. */
#include "src/device/move.h"

/* Returns the bytes that make up whole words. All of a round's loads come first, to overlap. */
template <typename Word> FUNCTION uint32_t move_words(const move &run, uint32_t first_byte)
{
	uint32_t end = static_cast<uint32_t>(run.n_bytes / sizeof(Word) * sizeof(Word));
	constexpr uint32_t STEP = KERNEL_THREADS * sizeof(Word);

	for (uint32_t at = first_byte + threadIdx.x * sizeof(Word); at < end;
	     at += KERNEL_STRIDED_STEPS * STEP) {
		Word loaded[KERNEL_STRIDED_STEPS] = {};

#pragma unroll
		for (uint32_t i = 0; i < KERNEL_STRIDED_STEPS; i++)
			if (at + i * STEP < end)
				loaded[i] = load<Word>(run.src + at + i * STEP);
#pragma unroll
		for (uint32_t i = 0; i < KERNEL_STRIDED_STEPS; i++)
			if (at + i * STEP < end)
				store(run.dst + at + i * STEP, loaded[i]);
	}
	return end;
}

FUNCTION void make_move(uint64_t list)
{
	uint64_t entry = list + blockIdx.x * sizeof(move);
	move run = { load<uint64_t>(entry), load<uint64_t>(entry + 8), load<uint64_t>(entry + 16) };
	uint32_t n_done = 0;

	if ((run.dst | run.src) % sizeof(uint4) == 0)
		n_done = move_words<uint4>(run, 0);
	else if ((run.dst | run.src) % sizeof(unsigned) == 0)
		n_done = move_words<unsigned>(run, 0);
	move_words<unsigned char>(run, n_done);
}

extern "C" __global__ void __launch_bounds__(KERNEL_THREADS) tcopy_move(uint64_t list)
{
	make_move(list);
}
