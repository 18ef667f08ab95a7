/* Takes the place of this folder in a build without the CUDA Toolkit. */
#include "src/device/cuda/probe.h"

int cuda_probe(struct device *devices[CUDA_MAX_DEVICES] UNUSED, size_t *n_devices UNUSED,
               struct error *error)
{
	return error_set(error, ERROR_UNSUPPORTED, "this tcopy was built without CUDA");
}

bool cuda_is_absent(void)
{
	return true;
}
