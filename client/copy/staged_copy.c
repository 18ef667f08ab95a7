#include "client/copy/staged_copy.h"

#include "src/device/host/host.h"

#define SLOT_BYTES (8 * MIB)

int64_t staged_copy_bytes(int64_t n_elements, enum dtype dst, enum dtype src)
{
	return staging_room(n_elements * MIN(dtype_size(dst), dtype_size(src)));
}

int staged_copy_prepare(struct staging_tensor *staging, tcopy_client *client, int64_t n_bytes,
                        struct error *error)
{
	if (n_bytes > 0 && staging_init(staging, client, n_bytes > SLOT_BYTES ? 2 : 1,
	                                MIN(n_bytes, SLOT_BYTES), true, error) < 0)
		return error_prefix(error, "no staging for a copy with a GPU");
	return 0;
}

static int upload(struct staging_tensor *staging, uint64_t tensor, struct crossing *crossing,
                  struct error *error)
{
	if (staging_upload(staging, tensor, crossing, error) < 0)
		return -1;

	crossing->fill.dst.address = crossing->host;
	host_copy(&crossing->fill);
	return 0;
}

int staged_copy_add(struct staging_tensor *staging, uint64_t tensor, const struct plan *plan,
                    struct error *error)
{
	bool to_gpu = device_is_host(plan->src.device);
	struct crossing crossing;
	struct chunks chunks;

	chunks_init(&chunks, plan, SLOT_BYTES);
	for (int64_t i = 0; i < chunks.count; i++) {
		crossing_init_chunk(&crossing, &chunks, i);
		if ((to_gpu ? upload : staging_download)(staging, tensor, &crossing, error) < 0)
			return -1;
	}
	return 0;
}
