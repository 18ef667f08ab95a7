/*
 * ipc-exchange HANDLE OFFSET TEXT: opens a CUDA IPC handle, given in hexadecimal, prints the bytes
 * at OFFSET and writes TEXT over them. It stands for a program that knows the driver and not tcopy.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STRING(name) #name
#define CALL(name, ...) check(#name, ((__typeof__(name) *)dlsym(driver, STRING(name)))(__VA_ARGS__))

static void check(const char *name, CUresult result)
{
	if (result != CUDA_SUCCESS) {
		fprintf(stderr, "%s failed with %d\n", name, result);
		exit(EXIT_FAILURE);
	}
}

int main(int argc, char **argv)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	CUipcMemHandle handle;
	CUdeviceptr address;
	CUcontext context;
	char old[64] = "";
	CUdeviceptr base;
	CUdevice device;

	if (!driver || argc != 4 || strlen(argv[1]) != 2 * sizeof(handle) ||
	    strlen(argv[3]) >= sizeof(old))
		return EXIT_FAILURE;
	for (size_t i = 0; i < sizeof(handle); i++)
		handle.reserved[i] = (char)strtol((char[]){ argv[1][2 * i], argv[1][2 * i + 1], 0 },
		                                  NULL, 16);

	CALL(cuInit, 0);
	CALL(cuDeviceGet, &device, 0);
	CALL(cuDevicePrimaryCtxRetain, &context, device);
	CALL(cuCtxSetCurrent, context);
	CALL(cuIpcOpenMemHandle, &base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
	address = base + strtoull(argv[2], NULL, 10);
	CALL(cuMemcpyDtoH, old, address, strlen(argv[3]));
	CALL(cuMemcpyHtoD, address, argv[3], strlen(argv[3]));
	CALL(cuStreamSynchronize, NULL);
	CALL(cuIpcCloseMemHandle, base);
	fputs(old, stdout);
	return EXIT_SUCCESS;
}
