#include "tests/gpu/probes/buffer.h"

#include <unistd.h>

#include "src/device/cuda/launch.h"

const char *way_name(enum way way)
{
	return way == WAY_VMM ? "vmm" : "ipc";
}

static CUmemAllocationProp vmm_properties(void)
{
	return (CUmemAllocationProp){
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
		.location = { .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = context_device },
	};
}

size_t buffer_granularity(void)
{
	CUmemAllocationProp properties = vmm_properties();
	size_t granularity;

	must(driver.cuMemGetAllocationGranularity, &granularity, &properties,
	     CU_MEM_ALLOC_GRANULARITY_MINIMUM);
	return granularity;
}

size_t buffer_large_bytes(void)
{
	size_t share = context_free_bytes() / 128;
	size_t n_bytes = LAUNCH_MAX_BYTES;

	while (n_bytes > share && n_bytes > BUFFER_SMALL_BYTES)
		n_bytes /= 2;
	return n_bytes;
}

struct buffer buffer_new(enum way way, size_t n_bytes)
{
	struct buffer buffer = { .way = way, .n_bytes = n_bytes, .fd = -1 };
	CUmemAllocationProp properties = vmm_properties();

	if (way == WAY_IPC) {
		must(driver.cuMemAlloc, &buffer.address, n_bytes);
		return buffer;
	}

	buffer.n_bytes = align_up(n_bytes, buffer_granularity());
	must(driver.cuMemCreate, &buffer.vmm_handle, buffer.n_bytes, &properties, 0);
	must(driver.cuMemExportToShareableHandle, &buffer.fd, buffer.vmm_handle,
	     CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
	buffer_map(&buffer, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
	return buffer;
}

void buffer_free(struct buffer *buffer)
{
	buffer_unmap(buffer);
	buffer_close_descriptor(buffer);
}

/* The IPC handle is made only here, so that a machine without IPC still has private buffers. */
void buffer_send(struct peer *peer, const struct buffer *buffer)
{
	struct buffer sent = *buffer;

	if (sent.way == WAY_IPC && !sent.imported)
		must(driver.cuIpcGetMemHandle, &sent.ipc_handle, sent.address);
	sent.imported = true;
	sent.address = 0;
	peer_send(peer, &sent, sizeof(sent), sent.fd);
}

struct buffer buffer_receive(struct peer *peer)
{
	struct buffer buffer;
	int fd = peer_receive(peer, &buffer, sizeof(buffer));

	if (buffer.way == WAY_VMM && fd < 0)
		fail("the descriptor from the %s did not arrive", peer->name);
	buffer.fd = fd;
	return buffer;
}

void buffer_open(struct buffer *buffer)
{
	if (buffer->way == WAY_IPC)
		must(driver.cuIpcOpenMemHandle, &buffer->address, buffer->ipc_handle,
		     CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
	else
		must(driver.cuMemImportFromShareableHandle, &buffer->vmm_handle,
		     (void *)(intptr_t)buffer->fd, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
}

void buffer_map(struct buffer *buffer, CUmemAccess_flags access)
{
	CUmemAccessDesc description = { vmm_properties().location, access };

	if (buffer->way == WAY_IPC)
		return;
	must(driver.cuMemAddressReserve, &buffer->address, buffer->n_bytes, buffer_granularity(), 0,
	     0);
	must(driver.cuMemMap, buffer->address, buffer->n_bytes, 0, buffer->vmm_handle, 0);
	must(driver.cuMemSetAccess, buffer->address, buffer->n_bytes, &description, 1);
	must(driver.cuMemRelease, buffer->vmm_handle);
}

void buffer_import(struct buffer *buffer)
{
	buffer_open(buffer);
	buffer_map(buffer, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

void buffer_unmap(struct buffer *buffer)
{
	if (buffer->way == WAY_VMM) {
		must(driver.cuMemUnmap, buffer->address, buffer->n_bytes);
		must(driver.cuMemAddressFree, buffer->address, buffer->n_bytes);
	} else if (buffer->imported) {
		must(driver.cuIpcCloseMemHandle, buffer->address);
	} else {
		must(driver.cuMemFree, buffer->address);
	}
	buffer->address = 0;
}

void buffer_close_descriptor(struct buffer *buffer)
{
	if (buffer->fd >= 0)
		close(buffer->fd);
	buffer->fd = -1;
}
