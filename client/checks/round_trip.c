#include "client/checks/round_trip.h"

#include "client/api/api.h"
#include "client/memory/devices.h"
#include "src/device/pattern.h"

/* The daemon reads and writes the subject by copying to and from a host tensor, the courier. */
struct trip {
	tcopy_client *client;
	tcopy_tensor subject, courier;
	tcopy_mapping *subject_mapping, *courier_mapping;
	struct stream *stream;
};

static int create_mapped(tcopy_client *client, const char *device, enum sharing sharing,
                         tcopy_tensor *tensor, tcopy_mapping **mapping, struct error *error)
{
	tcopy_create_options options = { .size = sizeof(options),
		                         .device = device,
		                         .sharing = (tcopy_sharing)sharing };
	int64_t n_bytes = PATTERN_BYTES;

	if (api_check(tcopy_create(client, TCOPY_UINT8, 1, &n_bytes, &options, tensor), error) < 0)
		return -1;
	return api_check(tcopy_map(client, *tensor, mapping), error);
}

/* An asynchronous copy is the daemon's, though this process has both tensors mapped. */
static int copy_in_daemon(const struct trip *trip, tcopy_tensor destination, tcopy_tensor source,
                          struct error *error)
{
	tcopy_pair pair = { .destination.tensor = destination, .source.tensor = source };
	tcopy_fence *fence = NULL;
	int r = api_check(tcopy_copy_async(trip->client, &pair, 1, NULL, &fence), error);

	if (r == 0)
		r = api_check(tcopy_fence_wait(fence, TCOPY_FOREVER), error);
	tcopy_fence_free(fence);
	return r;
}

static int travel(const struct trip *trip, struct error *error)
{
	uintptr_t subject = (uintptr_t)tcopy_mapping_data(trip->subject_mapping);
	void *courier = tcopy_mapping_data(trip->courier_mapping);
	uint64_t seed = pattern_choose_seed();

	pattern_fill(courier, seed);
	if (copy_in_daemon(trip, trip->subject, trip->courier, error) < 0 ||
	    pattern_check(trip->stream, subject, seed, error) < 0)
		return error_prefix(error, "this process cannot read what the daemon wrote");

	if (pattern_write(trip->stream, subject, ~seed, error) < 0 ||
	    copy_in_daemon(trip, trip->courier, trip->subject, error) < 0 ||
	    pattern_compare(courier, ~seed, error) < 0)
		return error_prefix(error, "the daemon cannot read what this process wrote");
	return 0;
}

int round_trip(tcopy_client *client, const struct device_id *id, enum sharing sharing,
               struct error *error)
{
	struct trip trip = { .client = client };
	struct device *device;
	int r = -1;

	if (devices_open(client, id, &device, error) < 0)
		return -1;

	if (create_mapped(client, device_id_text(id).chars, sharing, &trip.subject,
	                  &trip.subject_mapping, error) == 0 &&
	    create_mapped(client, "cpu", SHARING_AUTO, &trip.courier, &trip.courier_mapping,
	                  error) == 0 &&
	    device->ops->stream_new(device, &trip.stream, error) == 0) {
		r = travel(&trip, error);
		device->ops->stream_free(trip.stream);
	}
	tcopy_unmap(trip.courier_mapping);
	tcopy_unmap(trip.subject_mapping);
	return r;
}
