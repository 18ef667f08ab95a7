/* Whether two processes see one memory, and with which rights. */
#include <stdio.h>

#include "tests/gpu/probes/copy.h"
#include "tests/gpu/probes/pattern.h"
#include "tests/gpu/probes/probes.h"

enum {
	ORIGINAL,
	FROM_IMPORTER,
	FROM_EXPORTER
};

static void read_and_write(struct peer *exporter)
{
	struct buffer buffer;

	context_start();
	buffer = buffer_receive(exporter);
	buffer_import(&buffer);
	pattern_expect_buffer(&buffer, ORIGINAL, "a new import");
	pattern_write(buffer.address, buffer.n_bytes, FROM_IMPORTER);
	peer_notify(exporter);

	peer_await(exporter);
	pattern_expect_buffer(&buffer, FROM_EXPORTER, "an import, after the exporter wrote");
	buffer_free(&buffer);
}

static void share(enum way way)
{
	struct peer *importer = peer_start("importer", read_and_write);
	struct buffer buffer;

	context_start();
	buffer = pattern_new_buffer(way, BUFFER_SMALL_BYTES, ORIGINAL);
	buffer_send(importer, &buffer);

	peer_await(importer);
	pattern_expect_buffer(&buffer, FROM_IMPORTER, "an export, after the importer wrote");
	pattern_write(buffer.address, buffer.n_bytes, FROM_EXPORTER);
	peer_notify(importer);

	peer_join(importer);
	pattern_expect_buffer(&buffer, FROM_EXPORTER, "an export, after the importer left");
	buffer_free(&buffer);
	printf("two processes see each other's writes through %s\n", way_name(way));
}

void probe_share_vmm(void)
{
	share(WAY_VMM);
}

void probe_share_ipc(void)
{
	share(WAY_IPC);
}

static void write_without_the_right(struct peer *exporter)
{
	struct buffer shared;
	struct buffer own;
	struct copy copy;
	CUresult result;

	context_start();
	copy_load_kernels();
	shared = buffer_receive(exporter);
	buffer_open(&shared);
	buffer_map(&shared, CU_MEM_ACCESS_FLAGS_PROT_READ);
	own = buffer_new(WAY_IPC, shared.n_bytes);

	copy = copy_of_bytes(own.address, shared.address, shared.n_bytes);
	copy_queue(&copy);
	pattern_expect_buffer(&own, ORIGINAL, "a kernel's copy of a read-only mapping");

	pattern_write(own.address, own.n_bytes, FROM_IMPORTER);
	copy = copy_of_bytes(shared.address, own.address, shared.n_bytes);
	copy_queue(&copy);
	result = driver.cuCtxSynchronize();
	peer_send(exporter, &result, sizeof(result), -1);
}

void probe_read_only(void)
{
	struct peer *reader = peer_start("reader", write_without_the_right);
	struct buffer buffer;
	CUresult result;

	context_start();
	buffer = pattern_new_buffer(WAY_VMM, BUFFER_SMALL_BYTES, ORIGINAL);
	buffer_send(reader, &buffer);
	peer_receive(reader, &result, sizeof(result));
	peer_join(reader);

	pattern_expect_buffer(&buffer, ORIGINAL, "memory written through a read-only mapping");
	if (result == CUDA_SUCCESS)
		fail("a write to a read-only mapping changes nothing, but does not fault");
	buffer_free(&buffer);
	printf("a write to a read-only mapping changes nothing, and gets: %s\n",
	       driver_result_text(result).chars);
}
