#include "client/lib/run.h"

#include <stdlib.h>
#include <utlist.h>

#include "client/lib/import.h"
#include "client/lib/relay.h"
#include "client/lib/reserve.h"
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

/* All that a batch needs here is got before its first write, so no shortage stops it half way. */
struct run {
	const struct batch *batch;
	struct reservation reservation;
	struct relay relay;
	struct import **imports; /* for each pair that runs on a mapping */
	struct buffer *buffers;
};

static bool is_between_tensors(const struct pair *pair)
{
	return pair->dst.handle && pair->src.handle;
}

static const struct handle *tensor_of(const struct pair *pair)
{
	return pair->dst.handle ? pair->dst.handle : pair->src.handle;
}

static bool is_relayed(const struct pair *pair)
{
	const struct end *array = pair->dst.handle ? &pair->src : &pair->dst;

	return !array->handle && device_is_host(array->device) &&
	       !device_id_is_host(&tensor_of(pair)->device);
}

/* Sends the pairs from @next on that one request can take, and moves @next past them. */
static int send_pairs(const struct batch *batch, size_t *next, struct exchange *exchange,
                      struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	uint64_t handles[2][WIRE_BATCH_ENTRIES];
	size_t first = *next;
	Tcopy__Copy copy;

	for (; *next < MIN(batch->n_pairs, first + WIRE_BATCH_ENTRIES) &&
	       is_between_tensors(&batch->pairs[*next]);
	     ++*next) {
		handles[0][*next - first] = batch->pairs[*next].dst.handle->id;
		handles[1][*next - first] = batch->pairs[*next].src.handle->id;
	}
	copy = wire_from_pairs(handles[0], handles[1], *next - first);
	copy.reshape = batch->reshape;
	copy.first_number = first;
	WIRE_SET_REQUEST(&request, COPY, copy, &copy);
	return link_start(&batch->client->link, &request, exchange, error);
}

/* Then the daemon checks all of it before it writes. */
static bool is_one_step(const struct batch *batch)
{
	return !batch->has_arrays && batch->n_pairs <= WIRE_BATCH_ENTRIES;
}

bool batch_is_one_request(const struct batch *batch)
{
	return is_one_step(batch) && batch->n_markers == 0;
}

int batch_send(const struct batch *batch, struct exchange *exchange, struct error *error)
{
	return send_pairs(batch, &(size_t){ 0 }, exchange, error);
}

static int run_in_daemon(const struct batch *batch, size_t *next, struct error *error)
{
	struct exchange exchange = { 0 };

	return link_finish(&batch->client->link, &exchange,
	                   send_pairs(batch, next, &exchange, error), error);
}

static int run_step(const struct plan *step, struct relay *relay, uint64_t tensor,
                    struct error *error)
{
	if (step->dst.device == &remote_gpu || step->src.device == &remote_gpu)
		return relay_add(relay, tensor, step, error);

	/* This step may read what the relay has yet to write. */
	if (relay_finish(relay, error) < 0)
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
	struct pair pair = run->batch->pairs[i];
	struct end *array = pair.dst.handle ? &pair.src : &pair.dst;
	const struct handle *tensor = tensor_of(&pair);
	bool is_alias = array->place.storage == tensor->storage;
	uintptr_t base;

	if (!import)
		return pair_schedule(&pair, run->batch->reshape, &remote_gpu, 0, schedule, error);

	base = import->memory.address + tensor->segment_offset;
	if (is_alias && !array->place.is_private && pair.dst.handle)
		array->address += base - array->place.base;
	else if (is_alias && !array->place.is_private)
		base = array->place.base;
	if (pair_schedule(&pair, run->batch->reshape, import->memory.device, base, schedule,
	                  error) < 0)
		return -1;

	/* The pages that it has not written change with the tensor, and the others exist only
	 * there. */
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
	const struct pair *pair = &run->batch->pairs[i];
	const struct end *array = pair->dst.handle ? &pair->src : &pair->dst;
	tcopy_client *client = run->batch->client;
	const struct handle *tensor = tensor_of(pair);

	if ((pair->dst.handle && link_check_handle(&client->link, tensor->id, error) < 0) ||
	    import_get(client, tensor, &run->imports[i], error) < 0 ||
	    execute_reserve_shared_stream(run->imports[i]->memory.device, error) < 0)
		return -1;
	return execute_reserve_shared_stream(array->device, error);
}

static int prepare_pair(struct run *run, size_t i, struct error *error)
{
	const struct pair *pair = &run->batch->pairs[i];
	struct schedule schedule;
	struct layout dst;

	end_get_layout(&pair->dst, &dst);
	if (layout_count(&dst) == 0)
		return 0;
	if (is_between_tensors(pair))
		return is_one_step(run->batch) ? 0 : reserve_pair(&run->reservation, pair, error);
	if ((is_relayed(pair) ? reserve_tensor(&run->reservation, tensor_of(pair), error)
	                      : map_tensor(run, i, error)) < 0 ||
	    schedule_here(run, i, &schedule, error) < 0)
		return -1;
	return schedule.buffer_bytes > 0 ? want_buffer(run, i, &schedule, error) : 0;
}

static int prepare(struct run *run, struct error *error)
{
	size_t n_pairs = run->batch->n_pairs;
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
	return relay_start(&run->relay, error);
}

static void run_deinit(struct run *run)
{
	struct buffer *buffer, *next;

	relay_deinit(&run->relay);
	reservation_end(&run->reservation);
	LL_FOREACH_SAFE(run->buffers, buffer, next)
	buffer_free(buffer);
	for (size_t i = 0; run->imports && i < run->batch->n_pairs; i++)
		import_put(run->batch->client, run->imports[i]);
	free(run->imports);
}

static int run_here(struct run *run, size_t i, struct error *error)
{
	const struct handle *tensor = tensor_of(&run->batch->pairs[i]);
	struct schedule schedule;
	struct plan step;

	if (schedule_here(run, i, &schedule, error) < 0)
		return -1;
	if (schedule.buffer_bytes > 0)
		schedule.buffer.address = find_buffer(run, schedule.buffer.device)->memory.address;

	while (schedule_next(&schedule, &step))
		if (run_step(&step, &run->relay, tensor->id, error) < 0)
			return -1;
	return run->imports[i] ? handle_check_lender(run->batch->client, tensor, error) : 0;
}

static int64_t count_relay_bytes(const struct batch *batch)
{
	int64_t n_bytes = 0;

	for (size_t i = 0; i < batch->n_pairs && n_bytes < GIB; i++) {
		struct layout dst;
		struct layout src;

		if (!is_relayed(&batch->pairs[i]))
			continue;
		end_get_layout(&batch->pairs[i].dst, &dst);
		end_get_layout(&batch->pairs[i].src, &src);
		n_bytes += relay_bytes(layout_count(&dst), dst.dtype, src.dtype);
	}
	return n_bytes;
}

static int run_pairs(struct run *run, struct error *error)
{
	const struct batch *batch = run->batch;
	struct relay *relay = &run->relay;

	for (size_t next = 0; next < batch->n_pairs;) {
		if (is_between_tensors(&batch->pairs[next])) {
			if (relay_finish(relay, error) < 0 ||
			    run_in_daemon(batch, &next, error) < 0)
				return -1;
		} else if (run_here(run, next++, error) < 0) {
			return -1;
		}
	}
	return relay_finish(relay, error);
}

/* The daemon sees one request at a time, which is too late for the ones before it. */
static int check_lenders(const struct batch *batch, struct error *error)
{
	if (batch->n_pairs == 1 || is_one_step(batch))
		return 0;

	for (size_t i = 0; i < batch->n_pairs; i++)
		if (handle_check_lender(batch->client, batch->pairs[i].dst.handle, error) < 0 ||
		    handle_check_lender(batch->client, batch->pairs[i].src.handle, error) < 0)
			return error_prefix(error, "pair %zu", i);
	return 0;
}

int batch_run(const struct batch *batch, struct error *error)
{
	struct run run = { .batch = batch,
		           .reservation.batch = batch,
		           .relay = { .client = batch->client,
		                      .n_bytes_expected = count_relay_bytes(batch) } };
	int r;

	/* The daemon is never made to wait for what only a client can bring about. */
	for (size_t i = 0; i < batch->n_markers; i++)
		if (cuda_marker_wait(batch->markers[i], error) < 0)
			return -1;

	/* Such a copy may need no request, and must still find out that the daemon has gone. */
	if (batch->has_arrays) {
		link_poll(&batch->client->link);
		if (link_await_abandoned(&batch->client->link, error) < 0)
			return -1;
	}
	r = check_lenders(batch, error);
	if (r == 0)
		r = prepare(&run, error);
	if (r == 0)
		r = run_pairs(&run, error);
	run_deinit(&run);
	return r;
}
