/* For tests of the stand-in itself, which call the driver directly. Their memory is 2 MiB. */
#pragma once

#include "tests/device/fixture.h"
#include "tests/standin/standin.h"

#define ck_assert_cuda(call) ck_assert_int_eq(call, CUDA_SUCCESS)

extern const char cuda_fatbin[];
/* Exportable memory on the first GPU. */
extern const CUmemAllocationProp vmm_properties;

/* Starts the driver, and makes a GPU's context current. */
CUcontext enter(int ordinal);
CUdeviceptr enter_and_allocate(void);
uint8_t first_byte(CUdeviceptr address);
/* Queues a kernel that copies 8 bytes, on the legacy stream. */
void launch_copy(CUdeviceptr dst, CUdeviceptr src);

/* Takes the handle, and lets the first GPU read and write. */
CUdeviceptr map_handle(CUmemGenericAllocationHandle handle);
void unmap_and_free(CUdeviceptr address);

/* For a process that is meant to crash: no core file, and no report from a sanitizer. */
void expect_to_crash(void);
