#include "client/lib/run.h"

#include <stdlib.h>

#include "client/lib/import.h"
#include "client/lib/relay.h"
#include "src/copy/execute.h"
#include "src/device/host/host.h"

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

bool batch_is_one_request(const struct batch *batch)
{
	return !batch->has_arrays && batch->n_markers == 0 && batch->n_pairs <= WIRE_BATCH_ENTRIES;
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

static int run_steps(struct schedule *schedule, struct relay *relay, uint64_t tensor,
                     struct error *error)
{
	struct plan step;

	while (schedule_next(schedule, &step))
		if (run_step(&step, relay, tensor, error) < 0)
			return -1;
	return 0;
}

static int run_schedule(struct schedule *schedule, struct relay *relay, uint64_t tensor,
                        struct error *error)
{
	struct device *device = schedule->buffer.device;
	struct memory memory;
	void *bytes;
	int r;

	if (schedule->buffer_bytes == 0)
		return run_steps(schedule, relay, tensor, error);

	if (device_is_host(device)) {
		bytes = malloc(schedule->buffer_bytes);
		schedule->buffer.address = (uintptr_t)bytes;
		r = bytes ? run_steps(schedule, relay, tensor, error) : error_no_memory(error);
		free(bytes);
		return r;
	}

	if (device->ops->allocate(device, align_up(schedule->buffer_bytes, device->granularity),
	                          SHARING_AUTO, &memory, error) < 0)
		return error_prefix(error, "no buffer for an overlap or a reshape");
	schedule->buffer.address = memory.address;
	r = run_steps(schedule, relay, tensor, error);
	device->ops->release(&memory);
	return r;
}

static int run_mapped(const struct batch *batch, struct pair pair, struct relay *relay,
                      struct error *error)
{
	const struct handle *tensor = tensor_of(&pair);
	struct schedule schedule;
	struct import *import;
	uintptr_t base;
	int r;

	if ((pair.dst.handle && link_check_handle(&batch->client->link, tensor->id, error) < 0) ||
	    import_get(batch->client, tensor, &import, error) < 0)
		return -1;

	/* The planner sees an overlap only within one mapping, which must be the destination's. */
	base = import->memory.address + tensor->segment_offset;
	if (pair.dst.handle)
		import_unify(batch->client, import, &base, &pair.src.address);
	else
		import_unify(batch->client, import, &pair.dst.address, &base);

	r = pair_schedule(&pair, batch->reshape, import->memory.device, base, &schedule, error);
	if (r == 0)
		r = run_schedule(&schedule, relay, tensor->id, error);
	if (r == 0)
		r = handle_check_lender(batch->client, tensor, error);
	import_put(batch->client, import);
	return r;
}

static int run_here(const struct batch *batch, const struct pair *pair, struct relay *relay,
                    struct error *error)
{
	struct schedule schedule;

	if (pair_schedule(pair, batch->reshape, &remote_gpu, 0, &schedule, error) < 0)
		return -1;
	if (schedule.n_elements == 0)
		return 0;
	if (is_relayed(pair))
		return run_schedule(&schedule, relay, tensor_of(pair)->id, error);
	return run_mapped(batch, *pair, relay, error);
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

static int run_pairs(const struct batch *batch, struct relay *relay, struct error *error)
{
	for (size_t next = 0; next < batch->n_pairs;) {
		if (is_between_tensors(&batch->pairs[next])) {
			if (relay_finish(relay, error) < 0 ||
			    run_in_daemon(batch, &next, error) < 0)
				return -1;
		} else if (run_here(batch, &batch->pairs[next++], relay, error) < 0) {
			return -1;
		}
	}
	return relay_finish(relay, error);
}

/* The daemon sees one request at a time, which is too late for the ones before it. */
static int check_lenders(const struct batch *batch, struct error *error)
{
	if (batch->n_pairs == 1 || (!batch->has_arrays && batch->n_pairs <= WIRE_BATCH_ENTRIES))
		return 0;

	for (size_t i = 0; i < batch->n_pairs; i++)
		if (handle_check_lender(batch->client, batch->pairs[i].dst.handle, error) < 0 ||
		    handle_check_lender(batch->client, batch->pairs[i].src.handle, error) < 0)
			return error_prefix(error, "pair %zu", i);
	return 0;
}

int batch_run(const struct batch *batch, struct error *error)
{
	struct relay relay = { .client = batch->client,
		               .n_bytes_expected = count_relay_bytes(batch) };
	int r;

	/* The daemon is never made to wait for what only a client can bring about. */
	for (size_t i = 0; i < batch->n_markers; i++)
		if (cuda_marker_wait(batch->markers[i], error) < 0)
			return -1;

	/* Such a copy may need no request, and must still find out that the daemon has gone. */
	if (batch->has_arrays)
		link_poll(&batch->client->link);
	r = check_lenders(batch, error);
	if (r == 0)
		r = relay_start(&relay, error);
	if (r == 0)
		r = run_pairs(batch, &relay, error);
	relay_deinit(&relay);
	return r;
}
