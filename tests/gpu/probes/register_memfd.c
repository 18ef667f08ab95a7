/* Whether shared host memory can be pinned by every process that maps it. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/gpu/probes/copy.h"
#include "tests/gpu/probes/pattern.h"
#include "tests/gpu/probes/probes.h"

#define N_BYTES BUFFER_SMALL_BYTES

enum {
	FROM_FIRST,
	FROM_SECOND
};

static void *map_and_register(int fd, bool writable)
{
	void *bytes = mmap(NULL, N_BYTES, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd,
	                   0);
	unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
	CUresult result;

	require(bytes != MAP_FAILED, "mmap");
	result = extra.cuMemHostRegister(bytes, N_BYTES,
	                                 flags | (writable ? 0 : CU_MEMHOSTREGISTER_READ_ONLY));
	if (result != CUDA_SUCCESS)
		fail("cuMemHostRegister refuses a %s memfd mapping: %s",
		     writable ? "writable" : "read-only", driver_result_text(result).chars);
	return bytes;
}

static void unregister_and_unmap(void *bytes)
{
	must(extra.cuMemHostUnregister, bytes);
	munmap(bytes, N_BYTES);
}

static void expect_upload(const void *bytes, uint32_t seed, const char *what)
{
	struct buffer buffer = buffer_new(WAY_IPC, N_BYTES);

	upload(buffer.address, bytes, N_BYTES);
	pattern_expect_buffer(&buffer, seed, what);
	buffer_free(&buffer);
}

/* A kernel's write, unlike a transfer, cannot fall back on memory that is not pinned. */
static void write_by_kernel(void *bytes, uint32_t seed)
{
	struct buffer buffer = pattern_new_buffer(WAY_IPC, N_BYTES, seed);
	CUdeviceptr address;
	struct copy copy;

	must(extra.cuMemHostGetDevicePointer, &address, bytes, 0);
	copy = copy_of_bytes(address, buffer.address, N_BYTES);
	copy_queue(&copy);
	context_finish("a kernel's write to a registered memfd");
	buffer_free(&buffer);
}

static void register_too(struct peer *first)
{
	void *bytes;
	char byte;

	context_start();
	copy_load_kernels();
	bytes = map_and_register(peer_receive(first, &byte, 1), true);
	expect_upload(bytes, FROM_FIRST, "an upload of what another process's kernel wrote");
	write_by_kernel(bytes, FROM_SECOND);
	unregister_and_unmap(bytes);
}

void probe_register_memfd(void)
{
	struct peer *second = peer_start("second process", register_too);
	int fd = memfd_create("gpu-probe", MFD_ALLOW_SEALING);
	void *bytes;

	require(fd >= 0, "memfd_create");
	require(ftruncate(fd, N_BYTES) == 0, "ftruncate");
	require(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0, "sealing a memfd");
	context_start();
	copy_load_kernels();
	bytes = map_and_register(fd, true);
	write_by_kernel(bytes, FROM_FIRST);

	peer_send(second, "", 1, fd);
	peer_join(second);
	pattern_expect_on_host(bytes, N_BYTES, FROM_SECOND, "what another process's kernel wrote");
	expect_upload(bytes, FROM_SECOND, "an upload after the other process left");
	unregister_and_unmap(bytes);
	puts("writable mappings work");

	if (context_has(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED)) {
		bytes = map_and_register(fd, false);
		expect_upload(bytes, FROM_SECOND, "an upload from a read-only mapping");
		unregister_and_unmap(bytes);
		puts("two processes pin one memfd, and a read-only mapping can be pinned too");
	} else {
		puts("two processes pin one memfd, but this GPU pins no read-only mapping");
	}
	close(fd);
}
