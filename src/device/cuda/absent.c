/* Takes the place of this folder in a build without the CUDA Toolkit. */
#include "src/device/cuda/private.h"
#include "src/device/cuda/probe.h"
#include "src/device/cuda/stream.h"

static int refuse(struct error *error)
{
	return error_set(error, ERROR_UNSUPPORTED, "this tcopy was built without CUDA");
}

int cuda_probe(struct device *devices[MAX_GPUS] UNUSED, size_t *n_devices UNUSED,
               struct error *error)
{
	return refuse(error);
}

bool cuda_is_absent(void)
{
	return true;
}

bool cuda_is_forked(void)
{
	return false;
}

int cuda_check_private(struct device *device, uintptr_t address UNUSED, uint64_t n_bytes UNUSED,
                       struct error *error)
{
	return device_is_host(device) ? 0 : refuse(error);
}

int cuda_locate(uintptr_t address UNUSED, int *ordinal UNUSED, struct error *error)
{
	return refuse(error);
}

int cuda_lend(struct device *gpu UNUSED, uintptr_t address UNUSED,
              struct memory_export *export UNUSED, uintptr_t *base UNUSED, struct error *error)
{
	return refuse(error);
}

int cuda_marker_new(struct device *gpu UNUSED, void *stream UNUSED, struct marker **markerp UNUSED,
                    struct error *error)
{
	return refuse(error);
}

int cuda_marker_wait(struct marker *base UNUSED, struct error *error)
{
	return refuse(error);
}

void cuda_marker_free(struct marker *base UNUSED)
{
}

bool cuda_marker_is_on(const struct marker *base UNUSED, struct device *gpu UNUSED)
{
	return false;
}

int cuda_marker_renew(struct marker *base, void *stream UNUSED, struct error *error)
{
	return cuda_marker_wait(base, error);
}

int cuda_copy_in_stream(struct device *gpu UNUSED, void *stream UNUSED,
                        const struct plan *plan UNUSED, struct error *error)
{
	return refuse(error);
}
