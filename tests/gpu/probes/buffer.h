/* GPU memory, shared by the same driver calls in the same order as tcopy's. */
#pragma once

#include "tests/gpu/probes/context.h"

#define BUFFER_SMALL_BYTES ((size_t)(4 * MIB))

enum way {
	WAY_VMM,
	WAY_IPC,
	WAY_COUNT,
};

struct buffer {
	enum way way;
	bool imported;
	size_t n_bytes;
	CUdeviceptr address;                     /* 0 unless it is mapped */
	int fd;                                  /* VMM's, or -1 */
	CUmemGenericAllocationHandle vmm_handle; /* only between opening and mapping */
	CUipcMemHandle ipc_handle;
};

const char *way_name(enum way way);

size_t buffer_granularity(void);
/* A power of two that is far more than a GPU's cache holds, unless memory is short. */
size_t buffer_large_bytes(void);

struct buffer buffer_new(enum way way, size_t n_bytes);
void buffer_free(struct buffer *buffer);

/* Neither needs the driver. What arrives is not mapped. */
void buffer_send(struct peer *peer, const struct buffer *buffer);
struct buffer buffer_receive(struct peer *peer);

/* The two halves of an import. An IPC handle needs only the first. */
void buffer_open(struct buffer *buffer);
void buffer_map(struct buffer *buffer, CUmemAccess_flags access);
/* Both halves, for reading and writing. */
void buffer_import(struct buffer *buffer);

/* Each leaves the other to keep VMM memory alive. */
void buffer_unmap(struct buffer *buffer);
void buffer_close_descriptor(struct buffer *buffer);
