/*
 * runtime-ipc HANDLE OFFSET OLD NEW is a program that knows only the CUDA runtime. It opens an IPC
 * handle given in hexadecimal, expects the text OLD at a byte offset, and writes NEW over it.
 */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TEXT_BYTES 256

#define must(call, ...) require_success(call(__VA_ARGS__), #call)

static void require_success(cudaError_t result, const char *call)
{
	if (result != cudaSuccess) {
		printf("%s failed: %s (%s)\n", call, cudaGetErrorString(result),
		       cudaGetErrorName(result));
		exit(1);
	}
}

static int parse_handle(const char *hex, cudaIpcMemHandle_t *handle)
{
	if (strlen(hex) != 2 * sizeof(*handle) || hex[strspn(hex, "0123456789abcdef")])
		return -1;

	for (size_t i = 0; i < sizeof(*handle); i++) {
		char digits[] = { hex[2 * i], hex[2 * i + 1], '\0' };

		handle->reserved[i] = (char)strtol(digits, NULL, 16);
	}
	return 0;
}

static int replace(char *address, const char *old, const char *new)
{
	char found[MAX_TEXT_BYTES];
	size_t n_bytes = strlen(old);

	must(cudaMemcpy, found, address, n_bytes, cudaMemcpyDeviceToHost);
	for (size_t i = 0; i < n_bytes; i++) {
		if (found[i] != old[i]) {
			printf("the runtime reads 0x%02x, not 0x%02x, at byte %zu of the tensor\n",
			       (unsigned char)found[i], (unsigned char)old[i], i);
			return 1;
		}
	}

	must(cudaMemcpy, address, new, n_bytes, cudaMemcpyHostToDevice);
	require_success(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
	return 0;
}

int main(int argc, char **argv)
{
	cudaIpcMemHandle_t handle;
	void *base;
	int status;

	if (argc != 5 || parse_handle(argv[1], &handle) < 0 || strlen(argv[3]) > MAX_TEXT_BYTES ||
	    strlen(argv[3]) != strlen(argv[4])) {
		fputs("usage: runtime-ipc HANDLE OFFSET OLD NEW, with texts of one length\n",
		      stderr);
		return 2;
	}

	must(cudaSetDevice, 0);
	must(cudaIpcOpenMemHandle, &base, handle, cudaIpcMemLazyEnablePeerAccess);
	status = replace((char *)base + strtoull(argv[2], NULL, 10), argv[3], argv[4]);
	must(cudaIpcCloseMemHandle, base);
	return status;
}
