/*
 * A client lends part of an allocation of its own, as a framework's allocator would hand it out,
 * and is killed while the borrower reads it. CUDA leaves the result undefined.
 */
#include <signal.h>
#include <stdio.h>

#include "tests/gpu/probes/copy.h"
#include "tests/gpu/probes/pattern.h"
#include "tests/gpu/probes/probes.h"

#define LOAN_OFFSET ((size_t)(3 * MIB + 512))
#define LOAN_BYTES BUFFER_SMALL_BYTES
#define READING_MS 600

enum {
	LENT,
	OWN
};

static bool can_be_lent(CUdeviceptr address)
{
	/* cuda.h says "a boolean", and not how wide. */
	uint64_t capable = 0;

	must(extra.cuPointerGetAttribute, &capable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
	     address);
	return capable != 0;
}

static void lend(struct peer *borrower)
{
	struct buffer block;
	CUdeviceptr loan;
	CUdeviceptr base;
	size_t n_bytes;

	context_start();
	if (can_be_lent(buffer_new(WAY_VMM, LOAN_BYTES).address))
		fail("the driver says that VMM memory has IPC handles");

	block = buffer_new(WAY_IPC, 4 * LOAN_BYTES);
	loan = block.address + LOAN_OFFSET;
	if (!can_be_lent(loan))
		fail("the driver says that cuMemAlloc's memory has no IPC handles");
	must(extra.cuMemGetAddressRange, &base, &n_bytes, loan);
	if (base != block.address || n_bytes != block.n_bytes)
		fail("cuMemGetAddressRange gives %zu bytes at %#llx for %zu at %#llx", n_bytes,
		     base, block.n_bytes, block.address);

	pattern_write(loan, LOAN_BYTES, LENT);
	buffer_send(borrower, &block);
	peer_await(borrower);
}

/* Not a failure either way, but a daemon must know. */
static void report_reopening(struct buffer *block)
{
	CUresult result = driver.cuIpcOpenMemHandle(&block->address, block->ipc_handle,
	                                            CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);

	printf("opening a dead lender's handle gives: %s\n", driver_result_text(result).chars);
	if (result == CUDA_SUCCESS)
		buffer_free(block);
}

void probe_lender_death(void)
{
	struct peer *lender = peer_start("lender", lend);
	struct buffer block;
	struct buffer own;
	struct copy copy;

	context_start();
	copy_load_kernels();
	block = buffer_receive(lender);
	buffer_import(&block);
	pattern_expect(block.address + LOAN_OFFSET, LOAN_BYTES, LENT, "a loan at an offset");
	own = buffer_new(WAY_IPC, LOAN_BYTES);
	copy = copy_of_bytes(own.address, block.address + LOAN_OFFSET, LOAN_BYTES);

	require(kill(lender->pid, SIGKILL) == 0, "kill");
	for (int64_t end_ms = now_ms() + READING_MS; now_ms() < end_ms;) {
		copy_queue(&copy);
		context_finish("a read of a dying lender's memory");
	}
	peer_kill(lender);

	pattern_write(own.address, LOAN_BYTES, OWN);
	copy_queue(&copy);
	context_finish("a read of a dead lender's memory");
	pattern_expect_buffer(&own, LENT, "a dead lender's memory, though reading it is harmless");
	buffer_free(&block);
	buffer_free(&own);

	report_reopening(&block);
	own = pattern_new_buffer(WAY_IPC, LOAN_BYTES, OWN);
	pattern_expect_buffer(&own, OWN, "new memory, after a lender's death");
	buffer_free(&own);
	puts("a loan stays readable through its lender's death, and closes without harm");
}
