#include "client/copy/fresh.h"

#include "src/device/host/host.h"

bool fresh_can_read(const struct end *source)
{
	return !source->handle && device_is_host(source->device) && source->place.storage == 0;
}

static int fill(struct fresh *fresh, const struct handle *handle, const struct end *source,
                struct error *error)
{
	struct device *host = fresh->client->host;
	struct layout layouts[2];
	struct plan plan;

	if (handle->storage_bytes == 0)
		return 0;
	if (!fresh->import || fresh->import->key.segment != handle->segment) {
		fresh_deinit(fresh);
		if (import_get(fresh->client, handle, &fresh->import, error) < 0)
			return -1;
	}

	handle_get_layout(handle, &layouts[0]);
	end_get_layout(source, &layouts[1]);
	if (plan_copy(&(struct operand){ host,
	                                 fresh->import->memory.address + handle->segment_offset,
	                                 &layouts[0] },
	              &(struct operand){ host, source->address, &layouts[1] }, &plan, error) < 0)
		return -1;
	host_copy(&plan);
	return 0;
}

int fresh_fill(struct fresh *fresh, tcopy_tensor tensor, const struct end *source,
               struct error *error)
{
	struct handle *handle;
	int r;

	if (handle_get(fresh->client, tensor, &handle, error) < 0)
		return -1;
	r = fill(fresh, handle, source, error);
	handle_put(fresh->client, handle);
	return r;
}

void fresh_deinit(struct fresh *fresh)
{
	import_put(fresh->client, fresh->import);
	fresh->import = NULL;
}
