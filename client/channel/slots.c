#include "client/channel/slots.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/memory/devices.h"
#include "client/memory/parking.h"

static void release(tcopy_mapping *mapping)
{
	struct slots *slots = CONTAINER_OF(mapping, struct slots, mapping);

	if (mapping->gpu && slots_are_on_host(slots))
		mapping->gpu->ops->unpin(mapping->gpu, slots->memory.address);
	if (slots->memory.device)
		slots->memory.device->ops->release(&slots->memory);
	if (slots->fd >= 0)
		close(slots->fd);
	client_unref(mapping->client);
	free(slots);
}

/* A process that has no GPU has no use for it. */
static int pin(struct slots *slots, bool writable, struct error *error)
{
	struct device *gpu = devices_first_gpu();

	if (!gpu || !gpu->ops->pin)
		return 0;
	if (gpu->ops->pin(gpu, slots->memory.address, slots->memory.shared.n_bytes, writable,
	                  error) < 0)
		return -1;
	slots->mapping.gpu = gpu;
	return 0;
}

static int map(struct slots *slots, const struct device_id *id, const struct memory_export *export,
               bool writable, struct error *error)
{
	struct device *device;

	if (devices_open(slots->mapping.client, id, &device, error) < 0 ||
	    device->ops->import(device, export, writable, &slots->memory, error) < 0)
		return -1;
	if (!device_is_host(device))
		slots->mapping.gpu = device;
	else if (!writable && (slots->fd = fcntl(export->fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_errno(error, errno, "cannot keep the slots' descriptor");
	return 0;
}

int slots_new(tcopy_client *client, const struct device_id *id, const struct memory_export *export,
              bool writable, bool pinned, struct slots **slotsp, struct error *error)
{
	struct slots *slots = malloc(sizeof(*slots));

	if (!slots)
		return error_no_memory(error);

	*slots = (struct slots){ { .client = client_ref(client), .release = release }, .fd = -1 };
	if (map(slots, id, export, writable, error) < 0 ||
	    (pinned && pin(slots, writable, error) < 0)) {
		release(&slots->mapping);
		return -1;
	}
	*slotsp = slots;
	return 0;
}

void slots_free(struct slots *slots)
{
	if (slots && slots_gpu(slots) && !device_is_forked(slots_gpu(slots)))
		parking_add(&slots->mapping);
	else if (slots)
		release(&slots->mapping);
}
