#include "client/copy/route.h"

#include "client/memory/devices.h"

/* The daemon moves a longer batch in one launch, and here each pair takes its own. */
#define MAX_GPU_PAIRS 16

/* Of its wider side. */
static int64_t count_bytes(const struct pair *pair)
{
	const struct handle *dst = pair->dst.handle;
	uint64_t n_bytes = MAX(dtype_size(dst->layout.dtype),
	                       dtype_size(pair->src.handle->layout.dtype));

	for (unsigned i = 0; i < dst->layout.rank; i++)
		n_bytes *= (uint64_t)dst->dims[i];
	return (int64_t)MIN(n_bytes, ROUTE_MAX_BYTES + 1);
}

static bool is_routed(const struct pair *pair)
{
	return pair_is_between_tensors(pair) && count_bytes(pair) > 0;
}

static bool is_short(const struct copy_list *copies)
{
	int64_t n_bytes = 0;

	for (const struct pair *pair = copies->pairs; pair < copies->pairs + copies->n_pairs;
	     pair++)
		n_bytes += pair_is_between_tensors(pair) ? count_bytes(pair) : 0;
	return n_bytes <= ROUTE_MAX_BYTES;
}

/* Only the daemon knows whether a lender is there, and it has the staging between devices. */
static const struct device_id *find_only_device(const struct copy_list *copies)
{
	const struct device_id *id = NULL;

	for (const struct pair *pair = copies->pairs; pair < copies->pairs + copies->n_pairs;
	     pair++) {
		if (!is_routed(pair))
			continue;
		id = id ? id : &pair->dst.handle->device;
		if (pair->dst.handle->borrowed || pair->src.handle->borrowed ||
		    !device_id_equal(&pair->dst.handle->device, id) ||
		    !device_id_equal(&pair->src.handle->device, id))
			return NULL;
	}
	return id;
}

/* It asks about every segment, so that each counts as used. */
static bool is_worth_mapping(const struct copy_list *copies, bool waits)
{
	tcopy_client *client = copies->client;
	int64_t start_ns = now_ns();
	uint64_t oldest = UINT64_MAX;
	bool is_worthwhile = true;

	pthread_mutex_lock(&client->lock);
	for (const struct pair *pair = copies->pairs; pair < copies->pairs + copies->n_pairs;
	     pair++) {
		const struct handle *ends[] = { pair->dst.handle, pair->src.handle };

		for (size_t i = 0; i < 2 && is_routed(pair); i++) {
			oldest = MIN(oldest, handle_origin(ends[i]));
			is_worthwhile &= import_find_locked(client, ends[i]) ||
			                 (import_note_use_locked(client, ends[i], start_ns) &&
			                  waits);
		}
	}
	pthread_mutex_unlock(&client->lock);
	return is_worthwhile && link_is_calm(&client->link, oldest);
}

/* What the mapped pairs turn out to need. */
struct needs {
	bool buffer; /* which the daemon counts against the memory limit */
	bool kernels;
};

static int map_pairs(struct copy_list *copies, struct needs *needs, struct error *error)
{
	for (struct pair *pair = copies->pairs; pair < copies->pairs + copies->n_pairs; pair++) {
		const struct handle *dst = pair->dst.handle, *src = pair->src.handle;
		struct schedule schedule;

		if (!is_routed(pair))
			continue;
		if (import_get(copies->client, dst, &pair->dst.import, error) < 0 ||
		    import_get(copies->client, src, &pair->src.import, error) < 0)
			return -1;
		if (!copies->reshape && dst->storage != src->storage &&
		    device_id_is_host(&dst->device))
			continue;
		if (pair_schedule_mapped(pair, copies->reshape, &schedule, error) < 0)
			return -1;
		needs->buffer |= schedule.buffer_bytes > 0;
		needs->kernels |= plan_kind(&schedule.plan) != PLAN_DENSE;
	}
	return 0;
}

static void unmap_pairs(struct copy_list *copies)
{
	for (struct pair *pair = copies->pairs; pair < copies->pairs + copies->n_pairs; pair++) {
		import_put(copies->client, pair->dst.import);
		import_put(copies->client, pair->src.import);
		pair->dst.import = pair->src.import = NULL;
	}
}

static bool may_use_stream(const struct copy_list *copies, struct device *device)
{
	return !device_is_host(device) && !copies->has_arrays && copies->n_markers == 1 &&
	       marker_is_on(copies->markers[0], device);
}

/* On a GPU that takes the library's own stream, whose staging is too large to make for this. */
static bool may_run_here(const struct copy_list *copies, const struct device *device, bool waits)
{
	return waits && (device_is_host(device) || device->has_shared_stream) && is_short(copies);
}

/* Loading the kernels may wait, and must not fail after an earlier pair is queued. */
static enum route choose_for_mapped(const struct copy_list *copies, struct device *device,
                                    struct needs needs, bool waits)
{
	if (needs.buffer)
		return ROUTE_DAEMON;
	if (may_use_stream(copies, device) &&
	    (!needs.kernels || device->has_kernels || (waits && copies->n_pairs == 1)))
		return ROUTE_STREAM;
	return may_run_here(copies, device, waits) ? ROUTE_HERE : ROUTE_DAEMON;
}

static struct device *find_device(const struct copy_list *copies)
{
	const struct device_id *id = find_only_device(copies);

	if (id && device_id_is_host(id))
		return copies->client->host;
	return id && copies->n_pairs <= MAX_GPU_PAIRS ? devices_find_started(id) : NULL;
}

int route_choose(struct copy_list *copies, bool waits, struct error *error)
{
	struct device *device = find_device(copies);
	struct needs needs = { 0 };
	int r;

	if (!device || !(may_run_here(copies, device, waits) || may_use_stream(copies, device)) ||
	    !is_worth_mapping(copies, waits))
		return 0;

	r = map_pairs(copies, &needs, error);
	if (r == 0)
		copies->route = choose_for_mapped(copies, device, needs, waits);
	if (copies->route == ROUTE_DAEMON)
		unmap_pairs(copies);

	/* The daemon needs no mapping, and has the better words for a tensor that is gone. */
	return r < 0 && (error->code == ERROR_CANCELLED || error->code == ERROR_TIMEOUT) ? -1 : 0;
}
