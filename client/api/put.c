/*
 * A put has three phases. It decides what becomes of each input; creates the copies, together for
 * each device, with the values of the small ones inside the request; and fills the rest as one
 * copy list.
 */
#include <stdlib.h>

#include "client/api/api.h"
#include "client/api/casts.h"
#include "client/api/mapped_array.h"
#include "client/api/operand.h"
#include "client/copy/fence.h"
#include "client/memory/devices.h"
#include "client/objects/tensor.h"
#include "src/device/host/host.h"

enum fate {
	FATE_INLINE, /* first, so that those that need a transfer lie next to each other */
	FATE_COPIED,
	FATE_SHARED,
	FATE_TIED, /* to the copy of an earlier input */
};

struct input {
	size_t index;
	struct end end;
	struct device_id device;
	enum dtype dtype;
	bool keeps_strides;
	enum fate fate;
	size_t twin; /* the first input with the same elements: this one, usually */
};

struct put {
	tcopy_client *client;
	tcopy_put_options options;
	struct device_id device; /* if the options name one */
	struct input *inputs;
	tcopy_tensor *results; /* in the caller's order */
	size_t n_inputs;
	int64_t n_inline_bytes;
	uint32_t uid;
};

struct item_message {
	Tcopy__Create__Item item;
	Tcopy__Layout message;
	struct layout layout;
};

static int result_layout(const struct input *input, struct layout *result, struct error *error)
{
	struct layout source;

	end_get_layout(&input->end, &source);
	return layout_init(result, input->dtype, source.rank, source.shape,
	                   input->keeps_strides ? source.strides : NULL, 0, error);
}

static bool is_as_wanted(const struct put *put, const struct input *input)
{
	const tcopy_put_options *options = &put->options;
	const struct handle *handle = input->end.handle;

	return handle && handle->layout.dtype == input->dtype &&
	       device_id_equal(&handle->device, &input->device) &&
	       (options->copying != TCOPY_COPY_ARRAYS || handle->owner == put->uid) &&
	       (!options->mode || options->mode == handle->mode) &&
	       (!options->sharing || (enum sharing)options->sharing == handle->sharing) &&
	       (!options->pinned || handle->pinned);
}

/* A stream may still be writing a host array, so with one nothing is read this early. */
static bool take_inline_room(struct put *put, const struct input *input,
                             const struct layout *result)
{
	int64_t n_bytes = (int64_t)align_up(layout_span(result).end, 4);

	if (input->end.handle || !device_is_host(input->end.device) ||
	    device_id_is_host(&input->device) || put->options.stream ||
	    n_bytes > SMALL_WRITE_MAX_BYTES || put->n_inline_bytes + n_bytes > WIRE_INLINE_BYTES)
		return false;

	put->n_inline_bytes += n_bytes;
	return true;
}

static int compare_elements(const void *left, const void *right)
{
	const struct input *a = *(const struct input *const *)left;
	const struct input *b = *(const struct input *const *)right;
	int order = end_compare(&a->end, &b->end);

	return order ? order : a->index < b->index ? -1 : 1;
}

static int find_twins(struct put *put, struct error *error)
{
	struct input **sorted = calloc(MAX(put->n_inputs, 1), sizeof(struct input *));

	if (!sorted)
		return error_no_memory(error);

	for (size_t i = 0; i < put->n_inputs; i++)
		sorted[i] = &put->inputs[i];
	qsort(sorted, put->n_inputs, sizeof(struct input *), compare_elements);
	for (size_t i = 1; i < put->n_inputs; i++)
		if (end_compare(&sorted[i]->end, &sorted[i - 1]->end) == 0)
			sorted[i]->twin = sorted[i - 1]->twin;
	free(sorted);
	return 0;
}

static int choose_dtypes(struct put *put, struct error *error)
{
	const char *const *keys = put->options.keys;
	struct cast_options options = { put->options.dtype, put->options.floating_only,
		                        put->options.keep, put->options.n_keep };
	struct cast *casts = calloc(MAX(put->n_inputs, 1), sizeof(*casts));
	int r = casts ? casts_check_options(&options, error) : error_no_memory(error);

	for (size_t i = 0; r == 0 && i < put->n_inputs; i++) {
		struct layout source;

		end_get_layout(&put->inputs[i].end, &source);
		casts[i] = (struct cast){ .key = keys ? keys[i] : NULL,
			                  .twin = layout_count(&source) > 0 ? put->inputs[i].twin
			                                                    : i,
			                  .from = source.dtype };
		if (keys && !keys[i])
			r = error_set(error, ERROR_INVALID_ARGUMENT, "the key of input %zu is NULL",
			              i);
	}
	if (r == 0)
		r = casts_decide(&options, casts, put->n_inputs, error);
	for (size_t i = 0; r == 0 && i < put->n_inputs; i++)
		put->inputs[i].dtype = casts[i].to;
	free(casts);
	return r;
}

static int decide(struct put *put, struct input *input, struct error *error)
{
	const tcopy_put_options *options = &put->options;
	struct layout source;
	struct layout result;

	end_get_layout(&input->end, &source);
	input->device = options->device ? put->device : *end_device_id(&input->end);
	input->keeps_strides = options->keep_strides && layout_is_dense(&source);
	if (result_layout(input, &result, error) < 0)
		return -1;
	if (!dtype_converts(input->dtype, source.dtype))
		return error_set(error, ERROR_UNSUPPORTED, "there is no conversion from %s to %s",
		                 layout_text(&source).chars, dtype_name(input->dtype));

	if (options->copying != TCOPY_COPY_ALWAYS && is_as_wanted(put, input))
		input->fate = FATE_SHARED;
	else if (options->copying == TCOPY_COPY_NEVER)
		return error_set(error, ERROR_INVALID_ARGUMENT, "%s needs a copy: %s",
		                 layout_text(&source).chars,
		                 input->end.handle
		                         ? "its dtype or its memory is not as the options ask"
		                         : "it is the caller's own memory, or a copy-on-write "
		                           "array that may have been written");
	else if (input->twin != input->index && layout_count(&source) > 0)
		input->fate = FATE_TIED;
	else
		input->fate = take_inline_room(put, input, &result) ? FATE_INLINE : FATE_COPIED;
	return 0;
}

static int compare_inputs(const void *left, const void *right)
{
	const struct input *a = left;
	const struct input *b = right;
	int by_device = memcmp(&a->device, &b->device, sizeof(a->device));

	if (by_device != 0)
		return by_device;
	if (a->fate != b->fate)
		return a->fate < b->fate ? -1 : 1;
	return a->index < b->index ? -1 : 1;
}

static int pack_values(const struct input *input, struct item_message *message, struct arena *arena,
                       struct error *error)
{
	ProtobufCBinaryData *values = &message->item.values;
	struct layout source;
	struct plan plan;

	values->len = (size_t)layout_span(&message->layout).end;
	values->data = arena_allocate(arena, values->len);
	if (!values->data)
		return error_no_memory(error);

	end_get_layout(&input->end, &source);
	if (plan_copy(&(struct operand){ input->end.device, (uintptr_t)values->data,
	                                 &message->layout },
	              &(struct operand){ input->end.device, input->end.address, &source }, &plan,
	              error) < 0)
		return -1;
	if (plan.n_elements > 0)
		host_copy(&plan);
	return 0;
}

static int add_item(Tcopy__Create *create, const struct input *input, struct arena *arena,
                    struct error *error)
{
	struct item_message *message = arena_allocate(arena, sizeof(*message));

	if (!message)
		return error_no_memory(error);
	if (result_layout(input, &message->layout, error) < 0)
		return -1;

	tcopy__create__item__init(&message->item);
	message->message = wire_from_layout(&message->layout);
	message->item.layout = &message->message;
	create->items[create->n_items++] = &message->item;
	return input->fate == FATE_INLINE ? pack_values(input, message, arena, error) : 0;
}

/* Creates the copies from @next on that one request can make, and moves @next past them. */
static int create_some(struct put *put, size_t *next, struct error *error)
{
	size_t most = put->options.sharing == TCOPY_SHARING_IPC ? 1 : WIRE_BATCH_ENTRIES;
	Tcopy__Create__Item *items[WIRE_BATCH_ENTRIES];
	tcopy_tensor tensors[WIRE_BATCH_ENTRIES];
	struct input *first = &put->inputs[*next];
	Tcopy__Create create = TCOPY__CREATE__INIT;
	struct arena arena = { 0 };
	int r = 0;

	create.items = items;
	create.device = wire_from_device_id(&first->device);
	create.mode = put->options.mode;
	create.sharing = (Tcopy__Sharing)put->options.sharing;
	create.pinned = put->options.pinned;
	create.uninitialised = true;
	for (; r == 0 && *next < put->n_inputs && create.n_items < most &&
	       put->inputs[*next].fate <= FATE_COPIED &&
	       device_id_equal(&put->inputs[*next].device, &first->device);
	     ++*next)
		r = add_item(&create, &put->inputs[*next], &arena, error);

	if (r == 0)
		r = tensors_create(put->client, &create, tensors, error);
	for (size_t i = 0; r == 0 && i < create.n_items; i++)
		put->results[first[i].index] = tensors[i];
	arena_deinit(&arena);
	return r;
}

/* Another handle on the input itself, or on its twin's copy, which sorts before it. */
static int share(struct put *put, const struct input *input, struct error *error)
{
	struct handle *copy = NULL;
	const struct handle *base;
	struct layout layout;
	int r;

	if (input->fate == FATE_TIED &&
	    handle_get(put->client, put->results[input->twin], &copy, error) < 0)
		return -1;

	base = copy ? copy : input->end.handle;
	handle_get_layout(base, &layout);
	layout.offset = 0;
	r = tensor_view(put->client, base, &layout, &put->results[input->index], error);
	handle_put(put->client, copy);
	return r < 0 ? error_prefix(error, "input %zu", input->index) : 0;
}

static int make_results(struct put *put, struct error *error)
{
	qsort(put->inputs, put->n_inputs, sizeof(*put->inputs), compare_inputs);
	for (size_t next = 0; next < put->n_inputs;)
		if ((put->inputs[next].fate > FATE_COPIED ? share(put, &put->inputs[next++], error)
		                                          : create_some(put, &next, error)) < 0)
			return -1;
	return 0;
}

static int fill_results(struct put *put, struct error *error)
{
	struct copy_list copies;
	int r = copy_list_init(&copies, put->client, put->n_inputs, false, error);

	for (size_t i = 0; r == 0 && i < put->n_inputs; i++) {
		struct input *input = &put->inputs[i];
		struct pair pair = { .src = input->end };

		if (input->fate != FATE_COPIED)
			continue;
		r = handle_get(put->client, put->results[input->index], &pair.dst.handle, error);
		if (r == 0) {
			input->end = (struct end){ 0 };
			r = copy_list_add(&copies, &pair, error);
		}
	}
	if (r == 0)
		r = copy_list_close(&copies, put->options.stream, error);
	if (r == 0)
		r = fence_run_in_order(&copies, error);
	copy_list_deinit(&copies);
	return r;
}

/* Turns an array that is a tensor's mapped memory back into that tensor. */
static int recognise(struct put *put, struct end *end, struct error *error)
{
	struct error ignored;
	tcopy_tensor tensor;
	int r = 0;

	if (end->handle || put->options.copying == TCOPY_COPY_ALWAYS ||
	    put->options.copying == TCOPY_COPY_ARRAYS ||
	    !mapped_array_recognise(put->client, end, &tensor))
		return 0;

	if (!device_is_host(end->device))
		r = devices_wait_for_stream(end->device, put->options.stream, error);
	end_deinit(end, put->client);
	if (r == 0)
		r = handle_get(put->client, tensor, &end->handle, error);
	handle_delete(put->client, tensor.id, &ignored);
	return r;
}

static int put_run(struct put *put, const tcopy_operand *operands, struct error *error)
{
	if ((unsigned)put->options.copying > TCOPY_COPY_ARRAYS)
		return error_set(error, ERROR_INVALID_ARGUMENT, "unknown way of copying, number %d",
		                 (int)put->options.copying);
	if (devices_resolve(put->client, put->options.device, &put->device, error) < 0)
		return -1;

	for (size_t i = 0; i < put->n_inputs; i++) {
		put->inputs[i].index = put->inputs[i].twin = i;
		if (end_init(&put->inputs[i].end, put->client, &operands[i], error) < 0 ||
		    recognise(put, &put->inputs[i].end, error) < 0)
			return error_prefix(error, "input %zu", i);
	}
	if (find_twins(put, error) < 0 || choose_dtypes(put, error) < 0)
		return -1;
	for (size_t i = 0; i < put->n_inputs; i++)
		if (decide(put, &put->inputs[i], error) < 0)
			return error_prefix(error, "input %zu", i);
	return make_results(put, error) < 0 ? -1 : fill_results(put, error);
}

tcopy_status tcopy_put(tcopy_client *client, const tcopy_operand *inputs, size_t n_inputs,
                       const tcopy_put_options *options, tcopy_tensor *tensors)
{
	struct put put = { .client = client, .n_inputs = n_inputs };
	struct error ignored;
	struct error error;
	int r;

	if (api_require(client, &error) < 0 ||
	    (n_inputs > 0 &&
	     (api_require(inputs, &error) < 0 || api_require(tensors, &error) < 0)) ||
	    api_read_struct(&put.options, options, &error) < 0)
		return api_return(-1, &error);
	put.uid = link_uid(&client->link);
	put.inputs = calloc(MAX(n_inputs, 1), sizeof(*put.inputs));
	put.results = calloc(MAX(n_inputs, 1), sizeof(*put.results));

	r = put.inputs && put.results ? put_run(&put, inputs, &error) : error_no_memory(&error);
	for (size_t i = 0; put.inputs && put.results && i < n_inputs; i++) {
		end_deinit(&put.inputs[i].end, client);
		if (r == 0)
			tensors[i] = put.results[i];
		else if (put.results[i].id != 0)
			handle_delete(client, put.results[i].id, &ignored);
	}
	free(put.results);
	free(put.inputs);
	return api_return(r, &error);
}
