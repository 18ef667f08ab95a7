/* Naming devices, and waiting for their streams. */
#include <stdio.h>

#include "client/api/api.h"
#include "client/memory/devices.h"
#include "src/device/backend.h"

tcopy_status tcopy_device_name(tcopy_client *client, const char *device,
                               char name[TCOPY_DEVICE_NAME_SIZE])
{
	struct device_id id;
	struct error error;
	struct text found;

	if (api_require(client, &error) < 0 || api_require(device, &error) < 0 ||
	    api_require(name, &error) < 0 || devices_resolve(client, device, &id, &error) < 0 ||
	    devices_find_name(client, &id, &found, &error) < 0)
		return api_return(-1, &error);

	snprintf(name, TCOPY_DEVICE_NAME_SIZE, "%.47s", found.chars);
	return TCOPY_OK;
}

tcopy_status tcopy_locate(const void *address, char name[TCOPY_DEVICE_NAME_SIZE])
{
	struct device_name found;
	struct error error;

	if (api_require(address, &error) < 0 || api_require(name, &error) < 0 ||
	    device_locate((uintptr_t)address, &found, &error) < 0)
		return api_return(-1, &error);

	snprintf(name, TCOPY_DEVICE_NAME_SIZE, "%.47s", device_name_text(&found).chars);
	return TCOPY_OK;
}

tcopy_status tcopy_stream_wait(tcopy_client *client, const char *device, void *stream)
{
	struct device_id id;
	struct error error;
	struct device *gpu;

	if (api_require(client, &error) < 0 || api_require(stream, &error) < 0 ||
	    devices_resolve(client, device, &id, &error) < 0 ||
	    devices_open(client, &id, &gpu, &error) < 0)
		return api_return(-1, &error);
	return api_return(devices_wait_for_stream(gpu, stream, &error), &error);
}
