/* A daemon meets a fatal GPU error and is replaced, while a client computes on its memory. */
#include <stdio.h>

#include "tests/gpu/probes/copy.h"
#include "tests/gpu/probes/pattern.h"
#include "tests/gpu/probes/probes.h"

enum {
	ORIGINAL,
	FROM_SUCCESSOR
};

static void export_and_fault(struct peer *client)
{
	struct buffer buffer;
	CUdeviceptr nowhere;
	struct copy copy;
	CUresult result;

	context_start();
	copy_load_kernels();
	buffer = pattern_new_buffer(WAY_VMM, BUFFER_SMALL_BYTES, ORIGINAL);
	must(driver.cuMemAddressReserve, &nowhere, buffer.n_bytes, 0, 0, 0);
	buffer_send(client, &buffer);

	peer_await(client);
	copy = copy_of_bytes(nowhere, buffer.address, buffer.n_bytes);
	copy_queue(&copy);
	result = driver.cuCtxSynchronize();
	if (result != CUDA_ERROR_ILLEGAL_ADDRESS)
		fail("a write to unmapped addresses gave: %s", driver_result_text(result).chars);
	result = driver.cuMemAlloc(&nowhere, buffer.n_bytes);
	if (result != CUDA_ERROR_ILLEGAL_ADDRESS)
		fail("the error is not sticky: the next cuMemAlloc gave: %s",
		     driver_result_text(result).chars);
	peer_notify(client);
	peer_await(client);
}

static void take_over(struct peer *client)
{
	struct buffer buffer = buffer_receive(client);
	struct buffer own;
	struct copy copy;

	context_start();
	copy_load_kernels();
	buffer_import(&buffer);
	pattern_expect_buffer(&buffer, ORIGINAL, "memory imported again");
	own = pattern_new_buffer(WAY_VMM, buffer.n_bytes, FROM_SUCCESSOR);
	copy = copy_of_bytes(buffer.address, own.address, buffer.n_bytes);
	copy_queue(&copy);
	context_finish("a write to memory imported again");
}

static void expect_copy(const struct copy *copy, uint32_t seed, const char *what)
{
	must(driver.cuMemsetD8Async, copy->dst, 0, (size_t)copy->n_columns, NULL);
	copy_queue(copy);
	context_finish(what);
	pattern_expect(copy->dst, (size_t)copy->n_columns, seed, what);
}

void probe_sticky_error(void)
{
	struct peer *daemon = peer_start("daemon", export_and_fault);
	struct peer *successor = peer_start("restarted daemon", take_over);
	struct buffer shared;
	struct buffer own;
	struct copy copy;

	context_start();
	copy_load_kernels();
	shared = buffer_receive(daemon);
	buffer_import(&shared);
	own = buffer_new(WAY_IPC, shared.n_bytes);
	copy = copy_of_bytes(own.address, shared.address, shared.n_bytes);
	expect_copy(&copy, ORIGINAL, "the client's copy before the fault");

	peer_notify(daemon);
	copy_until_ready(&copy, daemon);
	peer_await(daemon);
	expect_copy(&copy, ORIGINAL, "the client's copy after the daemon's fault");

	peer_notify(daemon);
	peer_join(daemon);
	expect_copy(&copy, ORIGINAL, "the client's copy after the daemon's exit");

	buffer_send(successor, &shared);
	peer_join(successor);
	expect_copy(&copy, FROM_SUCCESSOR, "the client's copy of the restarted daemon's write");

	buffer_free(&shared);
	buffer_free(&own);
	puts("an exporter's sticky error spares a busy importer, and a successor imports it all");
}
