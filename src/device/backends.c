/* The table of backends. This file holds nothing else, so that tests can link another copy. */
#include "src/device/backend.h"
#include "src/device/cuda/probe.h"
#include "src/device/host/host.h"
#include "src/device/mock/mock.h"

const struct backend *const backends[] = {
	&host_backend,
	&cuda_backend,
#ifdef WITH_MOCK_BACKEND
	&mock_backend,
#endif
	NULL,
};

_Static_assert(ARRAY_SIZE(backends) - 1 <= MAX_BACKENDS, "raise MAX_BACKENDS");
