/*
 * A block's threads run as plain calls. One that reaches the barrier starts the next from there, so
 * they all wait on one stack, and go on in reverse order once the last has arrived. That needs no
 * context switch, which sanitizers dislike, but allows only one barrier in a kernel.
 */
#include <string.h>

#include "tests/standin/cvt.h"
#include "tests/standin/shim.h"

#include "src/device/cuda/kernels.cu" // NOLINT(bugprone-suspicious-include)
#include "tests/standin/kernels.h"

/* The entry points only pass their argument on, and here would copy it for every thread. */
#define X(walk, dst, src) { KERNEL_NAME(walk, dst, src), ::walk<DTYPE_##dst, DTYPE_##src> },
static const struct {
	const char *name;
	void (*function)(const kernel_arguments &);
} kernels[KERNEL_COUNT] = { KERNELS(X) };
#undef X

static struct {
	const cpu_launch *launch;
	cpu_window_opener *open;
	void *context;
	cpu_window windows[2]; /* for reading and for writing */
	bool faulted;
	unsigned n_started, n_arrived; /* threads of the current block */
} run;

static void start_remaining_threads()
{
	while (run.n_started < run.launch->n_threads) {
		threadIdx.x = run.n_started++;
		if (run.launch->kernel == CPU_KERNEL_SMALL)
			write_small(run.launch->small);
		else if (run.launch->kernel == CPU_KERNEL_MOVE)
			make_move(run.launch->moves);
		else
			kernels[run.launch->kernel].function(run.launch->arguments);
	}
}

static void __syncthreads()
{
	unsigned self = threadIdx.x;

	run.n_arrived++;
	start_remaining_threads();
	threadIdx.x = self;
}

/* After a fault, the rest of the block reads and writes a dummy. */
template <typename Word> static __forceinline__ char *translate(const Word *pointer, bool writing)
{
	static char dummy[sizeof(Word)];
	uint64_t address = reinterpret_cast<uintptr_t>(pointer);
	cpu_window &window = run.windows[writing];

	if ((address % sizeof(Word) != 0 || address < window.begin || address >= window.end ||
	     window.end - address < sizeof(Word)) &&
	    !run.open(run.context, address, sizeof(Word), writing, &window)) {
		run.faulted = true;
		return dummy;
	}
	return window.bytes + (address - window.begin);
}

template <typename Word> static __forceinline__ Word __ldg(const Word *address)
{
	Word value;

	memcpy(&value, translate(address, false), sizeof(value));
	return value;
}

template <typename Word> static __forceinline__ void __stwb(Word *address, Word value)
{
	memcpy(translate(address, true), &value, sizeof(value));
}

int cpu_kernel_find(const char *name)
{
	for (int i = 0; i < KERNEL_COUNT; i++)
		if (strcmp(kernels[i].name, name) == 0)
			return i;
	if (strcmp(name, KERNEL_MOVE_NAME) == 0)
		return CPU_KERNEL_MOVE;
	return strcmp(name, SMALL_KERNEL_NAME) == 0 ? CPU_KERNEL_SMALL : -1;
}

bool cpu_kernel_run(const cpu_launch *launch, cpu_window_opener *open, void *context)
{
	run = { launch, open, context, {}, false, 0, 0 };
	modelled_generation = launch->generation;

	/* Last block first: nothing may depend on their order. */
	for (unsigned n_left = launch->n_blocks; n_left > 0 && !run.faulted; n_left--) {
		blockIdx.x = n_left - 1;
		run.n_started = 0;
		run.n_arrived = 0;
		start_remaining_threads();
		if (run.n_arrived != 0 && run.n_arrived != launch->n_threads)
			return false;
	}
	return true;
}
