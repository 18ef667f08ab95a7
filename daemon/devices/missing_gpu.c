#include "daemon/devices/missing_gpu.h"

#include <stdlib.h>

static void missing_gpu_free(struct device *device)
{
	free(device);
}

static const struct device_ops missing_gpu_ops = {
	.free = missing_gpu_free,
	.export = memory_export_duplicate,
};

int missing_gpu_new(const struct device_id *id, struct device **devicep, struct error *error)
{
	struct device *device = malloc(sizeof(*device));

	if (!device)
		return error_no_memory(error);

	*device = (struct device){ .ops = &missing_gpu_ops,
		                   .id = *id,
		                   .granularity = MEMORY_MIN_GRANULARITY,
		                   .sharings = 1U << SHARING_VMM | 1U << SHARING_IPC };
	*devicep = device;
	return 0;
}
