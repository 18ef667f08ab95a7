/* The calls that write, send and end frames. */
#include "client/channel/frame.h"

#include <stdlib.h>

#include "client/api/api.h"
#include "client/api/operand.h"
#include "client/channel/send.h"
#include "client/channel/view.h"
#include "client/channel/writer.h"
#include "client/link/wait.h"
#include "client/memory/devices.h"
#include "src/device/host/copy.h"

/* So many inputs of a send need no memory from the heap. */
#define FEW_INPUTS 8

/* An input of a send. */
struct source {
	const void *bytes; /* if they need only be moved; or else */
	struct end end;
};

struct sending {
	tcopy_channel *channel;
	tcopy_frame_options options;
	tcopy_frame_tensor *tensors;
	struct source *sources;
	size_t count;
};

static tcopy_client *client_of(const struct member *member)
{
	return member->slots->mapping.client;
}

static int follow(tcopy_frame *frame, struct device *gpu, void *stream, struct error *error)
{
	struct member *member = frame->member;
	int r;

	member_lock(member);
	r = frame_check_open(frame, error);
	if (r == 0)
		r = frame_follow(frame, gpu ? gpu : slots_gpu(member->slots), stream, error);
	member_unlock(member);
	return r;
}

static int read_options(tcopy_frame_options *chosen, const tcopy_frame_options *options,
                        int64_t timeout_ms, struct error *error)
{
	*chosen = (tcopy_frame_options){ 0 };
	if (options && (api_read_struct(chosen, options, error) < 0 ||
	                (chosen->n_tag_bytes > 0 && api_require(options->tag, error) < 0)))
		return -1;
	return timeout_check(timeout_ms, error);
}

static int write_frame(tcopy_channel *channel, const tcopy_frame_tensor *tensors, size_t n_tensors,
                       const tcopy_frame_options *options, int64_t timeout_ms, tcopy_frame **frame,
                       struct error *error)
{
	struct outline outline = { tensors, n_tensors, options->tag, options->n_tag_bytes, false };

	return channel_write(channel, &outline, timeout_ms, frame, error);
}

tcopy_status tcopy_channel_write(tcopy_channel *channel, const tcopy_frame_tensor *tensors,
                                 size_t n_tensors, const tcopy_frame_options *options,
                                 int64_t timeout_ms, tcopy_frame **frame)
{
	tcopy_frame_options chosen;
	struct error error;
	tcopy_frame *taken;

	if (api_require(channel, &error) < 0 || api_require(frame, &error) < 0 ||
	    (n_tensors > 0 && api_require(tensors, &error) < 0) ||
	    read_options(&chosen, options, timeout_ms, &error) < 0 ||
	    write_frame(channel, tensors, n_tensors, &chosen, timeout_ms, &taken, &error) < 0)
		return api_return(-1, &error);
	if (chosen.stream && follow(taken, NULL, chosen.stream, &error) < 0) {
		tcopy_frame_release(taken);
		return api_return(-1, &error);
	}

	*frame = taken;
	return TCOPY_OK;
}

/* A sender that reuses its buffer need not ask the drivers each time. */
static bool is_on_host(tcopy_channel *channel, const void *data)
{
	struct error for_the_long_way;

	if (data == channel->known_host_data)
		return true;
	if (device_check_private(client_of(&channel->member)->host, (uintptr_t)data, 1,
	                         &for_the_long_way) < 0)
		return false;
	atomic_store_explicit(&channel->known_host_data, data, memory_order_relaxed);
	return true;
}

/* Planning would take longer than the copy. */
static bool is_plain(const struct sending *sending, const tcopy_operand *input)
{
	const tcopy_array *array = input->array;

	return array && array->size == sizeof(*array) && array->data && !array->strides &&
	       !array->device && !array->conjugate && !array->negate && !input->tensor.id &&
	       slots_are_on_host(sending->channel->member.slots) &&
	       is_on_host(sending->channel, array->data);
}

static int add_source(struct sending *sending, const tcopy_frame_input *given, struct error *error)
{
	tcopy_frame_tensor *tensor = &sending->tensors[sending->count];
	struct source *source = &sending->sources[sending->count++];
	const tcopy_array *array = given->input.array;
	const struct end *end = &source->end;
	const struct packed_layout *layout;

	if (is_plain(sending, &given->input)) {
		source->bytes = array->data;
		*tensor = (tcopy_frame_tensor){ given->key, array->dtype, array->rank, array->shape,
			                        NULL };
		return 0;
	}

	source->bytes = NULL;
	if (end_init(&source->end, client_of(&sending->channel->member), &given->input, error) < 0)
		return given->key ? error_prefix(error, "%s", text_quote(given->key).chars) : -1;
	layout = end->handle ? &end->handle->layout : &end->layout;
	*tensor = (tcopy_frame_tensor){ given->key, layout->dtype, layout->rank,
		                        end->handle ? end->handle->dims : end->dims, NULL };
	return 0;
}

/* A tensor's copy takes its turn among the client's others. */
static int read_tensor(const struct sending *sending, const tcopy_frame_tensor *tensor,
                       const struct handle *handle, struct error *error)
{
	tcopy_copy_options options = { .size = sizeof(options), .stream = sending->options.stream };
	const struct member *member = &sending->channel->member;
	struct text device = device_id_text(&member->slots->memory.device->id);
	tcopy_array array = { sizeof(array), tensor->data,  tensor->dtype,
		              tensor->rank,  tensor->shape, .device = device.chars };

	return api_check(
		tcopy_read(client_of(member), &array, (tcopy_tensor){ handle->id }, &options),
		error);
}

static int move_bytes(tcopy_frame *frame, const tcopy_frame_tensor *tensor, const void *bytes,
                      struct error *error)
{
	int64_t dims[] = { (int64_t)frame_tensor_bytes(tensor), 1 };

	if (dims[0] < HOST_PARALLEL_BYTES) {
		memmove(tensor->data, bytes, (size_t)dims[0]);
		return 0;
	}
	return send_array(frame, tensor,
	                  &(struct end){ .device = client_of(frame->member)->host,
	                                 .address = (uintptr_t)bytes,
	                                 .layout = { .dtype = DTYPE_UINT8, .rank = 1 },
	                                 .dims = dims },
	                  NULL, error);
}

static int fill(const struct sending *sending, tcopy_frame *frame, struct error *error)
{
	int r = 0;

	frame->needs_no_stream = true;
	for (size_t i = 0; r == 0 && i < sending->count; i++) {
		const tcopy_frame_tensor *tensor = &frame->contents.tensors[i];
		const struct source *source = &sending->sources[i];

		if (source->bytes)
			r = move_bytes(frame, tensor, source->bytes, error);
		else if (source->end.handle)
			r = read_tensor(sending, tensor, source->end.handle, error);
		else
			r = send_array(frame, tensor, &source->end, sending->options.stream, error);
	}
	return r;
}

static int send_inputs(struct sending *sending, const tcopy_frame_input *inputs, size_t n_inputs,
                       int64_t timeout_ms, uint64_t *sequence, struct error *error)
{
	tcopy_frame *frame;

	if (member_check_own(&sending->channel->member, error) < 0)
		return -1;
	for (size_t i = 0; i < n_inputs; i++)
		if (add_source(sending, &inputs[i], error) < 0)
			return -1;
	if (write_frame(sending->channel, sending->tensors, n_inputs, &sending->options, timeout_ms,
	                &frame, error) < 0)
		return -1;
	if (fill(sending, frame, error) == 0)
		return channel_commit(frame, sequence, error);
	tcopy_frame_release(frame);
	return -1;
}

tcopy_status tcopy_channel_send(tcopy_channel *channel, const tcopy_frame_input *inputs,
                                size_t n_inputs, const tcopy_frame_options *options,
                                int64_t timeout_ms, uint64_t *sequence)
{
	tcopy_frame_tensor tensors[FEW_INPUTS];
	struct source sources[FEW_INPUTS];
	struct sending sending;
	struct error error;
	uint64_t unwanted;
	int r;

	if (api_require(channel, &error) < 0 || (n_inputs > 0 && api_require(inputs, &error) < 0) ||
	    read_options(&sending.options, options, timeout_ms, &error) < 0)
		return api_return(-1, &error);
	sending.channel = channel;
	sending.count = 0;
	sending.tensors = n_inputs > FEW_INPUTS ? calloc(n_inputs, sizeof(*tensors)) : tensors;
	sending.sources = n_inputs > FEW_INPUTS ? calloc(n_inputs, sizeof(*sources)) : sources;
	r = sending.tensors && sending.sources
	            ? send_inputs(&sending, inputs, n_inputs, timeout_ms,
	                          sequence ? sequence : &unwanted, &error)
	            : error_no_memory(&error);

	for (size_t i = 0; i < sending.count; i++)
		if (!sending.sources[i].bytes)
			end_deinit(&sending.sources[i].end, client_of(&channel->member));
	if (n_inputs > FEW_INPUTS) {
		free(sending.tensors);
		free(sending.sources);
	}
	return api_return(r, &error);
}

const tcopy_frame_contents *tcopy_frame_describe(const tcopy_frame *frame)
{
	return frame ? &frame->contents : NULL;
}

tcopy_status tcopy_frame_map(tcopy_frame *frame, bool copy_on_write, tcopy_mapping **mappings)
{
	struct error error;

	if (api_require(frame, &error) < 0 ||
	    (frame->contents.n_tensors > 0 && api_require(mappings, &error) < 0))
		return api_return(-1, &error);
	return api_return(view_new(frame, copy_on_write, mappings, &error), &error);
}

tcopy_status tcopy_frame_follow(tcopy_frame *frame, const char *device, void *stream)
{
	struct device *gpu = NULL;
	struct device_id id;
	struct error error;

	if (api_require(frame, &error) < 0 ||
	    (device && (devices_resolve(client_of(frame->member), device, &id, &error) < 0 ||
	                devices_open(client_of(frame->member), &id, &gpu, &error) < 0)))
		return api_return(-1, &error);
	return api_return(follow(frame, gpu && !device_is_host(gpu) ? gpu : NULL, stream, &error),
	                  &error);
}

tcopy_status tcopy_frame_commit(tcopy_frame *frame, uint64_t *sequence)
{
	struct error error;
	uint64_t unwanted;

	if (api_require(frame, &error) < 0)
		return api_return(-1, &error);
	if (frame->member->type->writes)
		return api_return(channel_commit(frame, sequence ? sequence : &unwanted, &error),
		                  &error);

	tcopy_frame_release(frame);
	return api_return(
		error_set(&error, ERROR_PERMISSION_DENIED, "a reader cannot commit a frame"),
		&error);
}

void tcopy_frame_release(tcopy_frame *frame)
{
	struct member *member = frame ? frame->member : NULL;

	if (!member)
		return;

	member_lock(member);
	if (frame->is_open)
		frame_close(frame);
	member_unlock(member);
}
