#include "client/copy/run.h"

#include <stdlib.h>
#include <utlist.h>

#include "client/copy/reserve.h"
#include "client/copy/staged_copy.h"
#include "client/memory/import.h"
#include "src/copy/execute.h"
#include "src/device/host/host.h"

/* For the overlaps and reshapes on one device. */
struct buffer {
	struct device *device;
	uint64_t n_bytes;
	size_t pair;          /* that needs so many */
	struct memory memory; /* of the host, only the address is set */
	struct buffer *next;
};

/*
 * All that a copy list needs here is got before its first write, so no shortage stops it half way.
 */
struct run {
	const struct copy_list *copies;
	struct reservation reservation;
	struct staging_tensor staging;
	struct import **imports; /* for each pair that runs on a mapping */
	struct buffer *buffers;
};

static bool is_for_daemon(const struct copy_list *copies, const struct pair *pair)
{
	return copies->route == ROUTE_DAEMON && pair_is_between_tensors(pair);
}

static const struct handle *tensor_of(const struct pair *pair)
{
	return pair->dst.handle ? pair->dst.handle : pair->src.handle;
}

static bool is_staged(const struct pair *pair)
{
	const struct end *array = pair->dst.handle ? &pair->src : &pair->dst;

	return !array->handle && device_is_host(array->device) &&
	       !device_id_is_host(&tensor_of(pair)->device);
}

/* Sends the pairs from @next on that one request can take, and moves @next past them. */
static int send_pairs(const struct copy_list *copies, size_t *next, struct exchange *exchange,
                      struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	uint64_t handles[2][WIRE_BATCH_ENTRIES];
	size_t first = *next;
	Tcopy__Copy copy;

	for (; *next < MIN(copies->n_pairs, first + WIRE_BATCH_ENTRIES) &&
	       is_for_daemon(copies, &copies->pairs[*next]);
	     ++*next) {
		handles[0][*next - first] = copies->pairs[*next].dst.handle->id;
		handles[1][*next - first] = copies->pairs[*next].src.handle->id;
	}
	copy = wire_from_pairs(handles[0], handles[1], *next - first);
	copy.reshape = copies->reshape;
	copy.first_number = first;
	WIRE_SET_REQUEST(&request, COPY, copy, &copy);
	return link_start(&copies->client->link, &request, exchange, error);
}

/* Then the daemon checks all of it before it writes. */
static bool is_one_step(const struct copy_list *copies)
{
	return !copy_list_runs_here(copies) && copies->n_pairs <= WIRE_BATCH_ENTRIES;
}

bool copy_list_is_one_request(const struct copy_list *copies)
{
	return is_one_step(copies) && copies->n_markers == 0;
}

int copy_list_send(const struct copy_list *copies, struct exchange *exchange, struct error *error)
{
	return send_pairs(copies, &(size_t){ 0 }, exchange, error);
}

static int run_in_daemon(const struct copy_list *copies, size_t *next, struct error *error)
{
	struct exchange exchange = { 0 };

	return link_finish(&copies->client->link, &exchange,
	                   send_pairs(copies, next, &exchange, error), error);
}

static int run_step(const struct plan *step, struct staging_tensor *staging, uint64_t tensor,
                    struct error *error)
{
	if (step->dst.device == &remote_gpu || step->src.device == &remote_gpu)
		return staged_copy_add(staging, tensor, step, error);

	/* This step may read what the staged copy has yet to write. */
	if (staging_finish(staging, error) < 0)
		return -1;
	if (!device_is_host(execute_choose_device(step)))
		return execute_on_shared_streams(step, error);
	host_copy(step);
	return 0;
}

/*
 * A storage may be mapped several times: read-only, writable, and by other clients. The planner
 * sees an overlap only within one mapping, which must be the destination's.
 */
static int schedule_here(const struct run *run, size_t i, struct schedule *schedule,
                         struct error *error)
{
	const struct import *import = run->imports[i];
	struct pair pair = run->copies->pairs[i];
	struct end *array = pair.dst.handle ? &pair.src : &pair.dst;
	const struct handle *tensor = tensor_of(&pair);
	bool is_alias = array->place.storage == tensor->storage;
	uintptr_t base;

	if (!import)
		return pair_schedule(&pair, run->copies->reshape, &remote_gpu, 0, schedule, error);

	base = import->memory.address + tensor->segment_offset;
	if (is_alias && !array->place.is_private && pair.dst.handle)
		array->address += base - array->place.base;
	else if (is_alias && !array->place.is_private)
		base = array->place.base;
	if (pair_schedule(&pair, run->copies->reshape, import->memory.device, base, schedule,
	                  error) < 0)
		return -1;

	/*
	 * The pages that it has not written change with the tensor, and the others exist only
	 * there.
	 */
	if (is_alias && array->place.is_private && pair.dst.handle)
		schedule_read_first(schedule);
	return 0;
}

static struct buffer *find_buffer(const struct run *run, const struct device *device)
{
	struct buffer *buffer;

	LL_SEARCH_SCALAR(run->buffers, buffer, device, device);
	return buffer;
}

static int want_buffer(struct run *run, size_t i, const struct schedule *schedule,
                       struct error *error)
{
	struct buffer *buffer = find_buffer(run, schedule->buffer.device);

	if (!buffer) {
		buffer = calloc(1, sizeof(*buffer));
		if (!buffer)
			return error_no_memory(error);
		buffer->device = schedule->buffer.device;
		LL_PREPEND(run->buffers, buffer);
	}
	if (schedule->buffer_bytes > buffer->n_bytes) {
		buffer->n_bytes = schedule->buffer_bytes;
		buffer->pair = i;
	}
	return 0;
}

static int buffer_allocate(struct buffer *buffer, struct error *error)
{
	struct device *device = buffer->device;

	if (!device_is_host(device))
		return device->ops->allocate(device, align_up(buffer->n_bytes, device->granularity),
		                             SHARING_AUTO, &buffer->memory, error);

	buffer->memory.address = (uintptr_t)malloc(buffer->n_bytes);
	return buffer->memory.address ? 0 : error_no_memory(error);
}

static void buffer_free(struct buffer *buffer)
{
	if (device_is_host(buffer->device))
		free((void *)buffer->memory.address);
	else if (buffer->memory.device)
		buffer->device->ops->release(&buffer->memory);
	free(buffer);
}

static int map_tensor(struct run *run, size_t i, struct error *error)
{
	const struct pair *pair = &run->copies->pairs[i];
	const struct end *array = pair->dst.handle ? &pair->src : &pair->dst;
	tcopy_client *client = run->copies->client;
	const struct handle *tensor = tensor_of(pair);

	if ((pair->dst.handle &&
	     link_check_handle(&client->link, handle_origin(tensor), error) < 0) ||
	    import_get(client, tensor, &run->imports[i], error) < 0 ||
	    execute_reserve_shared_stream(run->imports[i]->memory.device, error) < 0)
		return -1;
	return execute_reserve_shared_stream(array->device, error);
}

static int check_handles(tcopy_client *client, const struct pair *pair, struct error *error)
{
	return link_check_handle(
		&client->link,
		MIN(handle_origin(pair->dst.handle), handle_origin(pair->src.handle)), error);
}

static int prepare_pair(struct run *run, size_t i, struct error *error)
{
	const struct pair *pair = &run->copies->pairs[i];
	struct schedule schedule;
	struct layout dst;

	if (pair->dst.import && run->copies->route != ROUTE_DAEMON)
		return check_handles(run->copies->client, pair, error);
	end_get_layout(&pair->dst, &dst);
	if (layout_count(&dst) == 0)
		return 0;
	if (pair_is_between_tensors(pair))
		return is_one_step(run->copies) ? 0 : reserve_pair(&run->reservation, pair, error);
	if ((is_staged(pair) ? reserve_tensor(&run->reservation, tensor_of(pair), error)
	                     : map_tensor(run, i, error)) < 0 ||
	    schedule_here(run, i, &schedule, error) < 0)
		return -1;
	return schedule.buffer_bytes > 0 ? want_buffer(run, i, &schedule, error) : 0;
}

static int64_t count_staged_bytes(const struct copy_list *copies)
{
	int64_t n_bytes = 0;

	for (size_t i = 0; i < copies->n_pairs && n_bytes < GIB; i++) {
		struct layout dst;
		struct layout src;

		if (!is_staged(&copies->pairs[i]))
			continue;
		end_get_layout(&copies->pairs[i].dst, &dst);
		end_get_layout(&copies->pairs[i].src, &src);
		n_bytes += staged_copy_bytes(layout_count(&dst), dst.dtype, src.dtype);
	}
	return n_bytes;
}

static int prepare(struct run *run, struct error *error)
{
	size_t n_pairs = run->copies->n_pairs;
	struct buffer *buffer;

	run->imports = calloc(n_pairs + 1, sizeof(struct import *));
	if (!run->imports)
		return error_no_memory(error);

	for (size_t i = 0; i < n_pairs; i++)
		if (prepare_pair(run, i, error) < 0)
			return n_pairs > 1 ? error_prefix(error, "pair %zu", i) : -1;
	LL_FOREACH(run->buffers, buffer)
	{
		if (buffer_allocate(buffer, error) == 0)
			continue;
		error_prefix(error, "no buffer for an overlap or a reshape");
		return n_pairs > 1 ? error_prefix(error, "pair %zu", buffer->pair) : -1;
	}
	return staged_copy_prepare(&run->staging, run->copies->client,
	                           count_staged_bytes(run->copies), error);
}

static void run_deinit(struct run *run)
{
	struct buffer *buffer, *next;

	staging_deinit(&run->staging);
	reservation_end(&run->reservation);
	LL_FOREACH_SAFE(run->buffers, buffer, next)
	buffer_free(buffer);
	for (size_t i = 0; run->imports && i < run->copies->n_pairs; i++)
		import_put(run->copies->client, run->imports[i]);
	free(run->imports);
}

static int run_here(struct run *run, size_t i, struct error *error)
{
	const struct pair *pair = &run->copies->pairs[i];
	const struct handle *tensor = tensor_of(pair);
	struct schedule schedule;
	struct plan step;

	if ((pair->dst.import ? pair_schedule_mapped(pair, run->copies->reshape, &schedule, error)
	                      : schedule_here(run, i, &schedule, error)) < 0)
		return -1;
	if (schedule.buffer_bytes > 0)
		schedule.buffer.address = find_buffer(run, schedule.buffer.device)->memory.address;

	while (schedule_next(&schedule, &step))
		if (run_step(&step, &run->staging, tensor->id, error) < 0)
			return -1;
	return run->imports[i] ? handle_check_lender(run->copies->client, tensor, error) : 0;
}

static int run_pairs(struct run *run, struct error *error)
{
	const struct copy_list *copies = run->copies;
	struct staging_tensor *staging = &run->staging;

	for (size_t next = 0; next < copies->n_pairs;) {
		if (is_for_daemon(copies, &copies->pairs[next])) {
			if (staging_finish(staging, error) < 0 ||
			    run_in_daemon(copies, &next, error) < 0)
				return -1;
		} else if (run_here(run, next++, error) < 0) {
			return -1;
		}
	}
	return staging_finish(staging, error);
}

/* The daemon sees one request at a time, which is too late for the ones before it. */
static int check_lenders(const struct copy_list *copies, struct error *error)
{
	if (copies->n_pairs == 1 || is_one_step(copies))
		return 0;

	for (size_t i = 0; i < copies->n_pairs; i++)
		if (handle_check_lender(copies->client, copies->pairs[i].dst.handle, error) < 0 ||
		    handle_check_lender(copies->client, copies->pairs[i].src.handle, error) < 0)
			return error_prefix(error, "pair %zu", i);
	return 0;
}

/* A copy may need no request, and must still find out that the daemon has gone. */
static int catch_up(tcopy_client *client, struct error *error)
{
	link_poll(&client->link);
	return link_await_abandoned(&client->link, error);
}

static int check_all_handles(const struct copy_list *copies, struct error *error)
{
	link_poll(&copies->client->link);
	for (const struct pair *pair = copies->pairs; pair < copies->pairs + copies->n_pairs;
	     pair++)
		if (pair->dst.import && check_handles(copies->client, pair, error) < 0)
			return -1;
	return 0;
}

static int queue_pair(struct copy_list *copies, const struct pair *pair, void *stream,
                      struct error *error)
{
	struct device *gpu = pair->dst.import->memory.device;
	struct schedule schedule;
	struct plan step;

	if (pair_schedule_mapped(pair, copies->reshape, &schedule, error) < 0)
		return -1;
	while (schedule_next(&schedule, &step)) {
		if (gpu->backend->copy_in_stream(gpu, stream, &step, error) < 0)
			return -1;
		copies->is_queued = true;
	}
	return 0;
}

int copy_list_queue(struct copy_list *copies, struct error *error)
{
	void *stream = copies->stream ? copies->stream : STREAM_DEFAULT;
	const struct pair *end = copies->pairs + copies->n_pairs;
	struct marker *marker = copies->markers[0];
	struct error later;
	int r = 0;

	if (link_await_abandoned(&copies->client->link, error) < 0 ||
	    check_all_handles(copies, error) < 0)
		return -1;
	for (const struct pair *pair = copies->pairs; r == 0 && pair < end; pair++)
		r = pair->dst.import ? queue_pair(copies, pair, stream, error) : 0;
	/* A full GPU has no room for this process's kernels, but the daemon has its own. */
	if (r < 0 && !copies->is_queued && error->code == ERROR_OUT_OF_MEMORY) {
		copies->route = ROUTE_DAEMON;
		return 0;
	}
	if (copies->is_queued &&
	    marker->backend->marker_renew(marker, stream, r < 0 ? &later : error) < 0)
		return -1;
	return r;
}

int copy_list_run(struct copy_list *copies, struct error *error)
{
	struct run run = { .copies = copies, .reservation.copies = copies };
	int r;

	/* The daemon is never made to wait for what only a client can bring about. */
	for (size_t i = 0; i < copies->n_markers; i++)
		if (marker_wait(copies->markers[i], error) < 0)
			return -1;
	if (copies->route == ROUTE_STREAM) {
		copies->is_queued = false;
		return check_all_handles(copies, error);
	}

	if (copy_list_runs_here(copies) && catch_up(copies->client, error) < 0)
		return -1;
	r = check_lenders(copies, error);
	if (r == 0)
		r = prepare(&run, error);
	if (r == 0)
		r = run_pairs(&run, error);
	run_deinit(&run);
	return r;
}
