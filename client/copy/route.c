#include "client/copy/route.h"

#include "client/memory/devices.h"
#include "src/copy/execute.h"

/* The daemon moves a longer batch in one launch, and here each pair takes its own. */
#define MAX_GPU_PAIRS 16

static bool is_empty(const struct pair *pair)
{
	const struct handle *dst = pair->dst.handle;

	for (unsigned i = 0; i < dst->layout.rank; i++)
		if (dst->dims[i] == 0)
			return true;
	return false;
}

static bool is_routed(const struct pair *pair)
{
	return pair_is_between_tensors(pair) && !is_empty(pair);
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

static enum route choose_on_gpu(const struct copy_list *copies, const struct device_id *id,
                                bool waits)
{
	struct device *gpu = devices_find_started(id);
	struct error the_daemon_has_its_own;

	if (!gpu || copies->n_pairs > MAX_GPU_PAIRS)
		return ROUTE_DAEMON;
	if (!copies->has_arrays && copies->n_markers == 1 && marker_is_on(copies->markers[0], gpu))
		return ROUTE_STREAM;
	return waits && execute_reserve_shared_stream(gpu, &the_daemon_has_its_own) == 0
	               ? ROUTE_HERE
	               : ROUTE_DAEMON;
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

/* Returns 1 if a pair needs a buffer, which the daemon counts against the memory limit. */
static int map_pairs(struct copy_list *copies, struct error *error)
{
	for (struct pair *pair = copies->pairs; pair < copies->pairs + copies->n_pairs; pair++) {
		struct schedule schedule;

		if (!is_routed(pair))
			continue;
		if (import_get(copies->client, pair->dst.handle, &pair->dst.import, error) < 0 ||
		    import_get(copies->client, pair->src.handle, &pair->src.import, error) < 0)
			return -1;
		if (!copies->reshape && pair->dst.handle->storage != pair->src.handle->storage)
			continue;
		if (pair_schedule_mapped(pair, copies->reshape, &schedule, error) < 0)
			return -1;
		if (schedule.buffer_bytes > 0)
			return 1;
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

int route_choose(struct copy_list *copies, bool waits, struct error *error)
{
	const struct device_id *id = find_only_device(copies);
	enum route route = ROUTE_DAEMON;
	int r;

	if (id && device_id_is_host(id))
		route = waits ? ROUTE_HERE : ROUTE_DAEMON;
	else if (id)
		route = choose_on_gpu(copies, id, waits);
	if (route == ROUTE_DAEMON || !is_worth_mapping(copies, waits))
		return 0;

	r = map_pairs(copies, error);
	if (r == 0) {
		copies->route = route;
		return 0;
	}

	/* The daemon needs no mapping, and has the better words for a tensor that is gone. */
	unmap_pairs(copies);
	return r < 0 && (error->code == ERROR_CANCELLED || error->code == ERROR_TIMEOUT) ? -1 : 0;
}
