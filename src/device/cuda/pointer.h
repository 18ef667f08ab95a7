/* What the driver knows about an address. */
#pragma once

#include "src/device/cuda/gpu.h"

enum pointer_kind {
	POINTER_PAGEABLE, /* or anything else that the driver has never heard of */
	POINTER_PINNED,
	POINTER_MANAGED,
	POINTER_ALLOCATED, /* by cuMemAlloc in this process */
	POINTER_POOLED,
	POINTER_MAPPED, /* by cuMemMap, or opened from an IPC handle */
};

struct pointer {
	enum pointer_kind kind;
	CUdevice owner;
	uintptr_t end; /* of the allocation; for cuMemMap, it may be that of the reservation */
};

/* Asks through @call, so that it also serves a driver that tcopy has not started. */
CUresult pointer_query(pointer_query_call *call, uintptr_t address, struct pointer *pointer);

/* These need the GPU entered. */
int pointer_describe(struct gpu *gpu, uintptr_t address, struct pointer *pointer,
                     struct error *error);
bool pointer_is_vmm(struct gpu *gpu, uintptr_t address);
