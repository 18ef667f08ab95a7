/*
 * A put has three phases. It decides what becomes of each input; creates the copies, together for
 * each place, with the values of the small ones inside the request; and fills the rest.
 */
#include "client/api/put.h"

#include <stdlib.h>

#include "client/api/api.h"
#include "client/api/casts.h"
#include "client/api/mapped_array.h"
#include "client/api/operand.h"
#include "client/copy/fence.h"
#include "client/copy/fresh.h"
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
	const struct handle *replaced; /* or NULL */
	struct put_place place;
	enum dtype dtype;
	const int64_t *strides; /* of a copy; NULL for row-major */
	bool needs_strides;     /* else a tensor is shared whatever its own are */
	enum fate fate;
	size_t twin; /* the first input with the same elements: this one, usually */
};

struct put {
	tcopy_client *client;
	tcopy_put_options options;
	struct put_precedents precedents;
	struct device_id device; /* if the options name one */
	struct input *inputs;
	tcopy_tensor *results; /* in the caller's order */
	size_t n_inputs;
	int64_t n_inline_bytes;
	uint32_t uid;
	uint64_t n_bytes_left; /* to create on the device of the last that were */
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
	return layout_init(result, input->dtype, source.rank, source.shape, input->strides, 0,
	                   error);
}

static bool has_strides(const struct handle *handle, const int64_t *strides)
{
	for (unsigned i = 0; i < handle->layout.rank; i++)
		if (handle->dims[i] > 1 && handle->dims[handle->layout.rank + i] != strides[i])
			return false;
	return true;
}

static bool is_as_wanted(const struct put *put, const struct input *input)
{
	const struct handle *handle = input->end.handle;
	const struct put_place *place = &input->place;

	return handle && handle->layout.dtype == input->dtype &&
	       device_id_equal(&handle->device, &place->device) &&
	       (put->options.copying != TCOPY_COPY_ARRAYS || handle->owner == put->uid) &&
	       (!place->mode || place->mode == handle->mode) &&
	       (!place->sharing || place->sharing == handle->sharing) &&
	       (!place->pinned || handle->pinned) &&
	       (!put->precedents.are_writable || handle->writable) &&
	       (!input->needs_strides || has_strides(handle, input->strides));
}

/* A stream may still be writing a host array, so with one nothing is read this early. */
static bool take_inline_room(struct put *put, const struct input *input,
                             const struct layout *result)
{
	int64_t n_bytes = (int64_t)align_up(layout_span(result).end, 4);

	if (input->end.handle || !device_is_host(input->end.device) ||
	    device_id_is_host(&input->place.device) || put->options.stream ||
	    n_bytes > SMALL_WRITE_MAX_BYTES || put->n_inline_bytes + n_bytes > WIRE_INLINE_BYTES)
		return false;

	put->n_inline_bytes += n_bytes;
	return true;
}

/* Inputs that are equal by this can have one copy. */
static int compare_results(const struct input *a, const struct input *b)
{
	int order = end_compare(&a->end, &b->end);
	struct layout first, second;
	struct error decide_reports_it;

	if (order == 0)
		order = memcmp(&a->place, &b->place, sizeof(a->place));
	if (order == 0)
		order = (int)a->dtype - (int)b->dtype;
	if (order != 0 || a->strides == b->strides ||
	    result_layout(a, &first, &decide_reports_it) < 0 ||
	    result_layout(b, &second, &decide_reports_it) < 0)
		return order;
	return memcmp(first.strides, second.strides, first.rank * sizeof(*first.strides));
}

static int compare_elements(const void *left, const void *right)
{
	const struct input *a = *(const struct input *const *)left;
	const struct input *b = *(const struct input *const *)right;
	int order = compare_results(a, b);

	return order ? order : a->index < b->index ? -1 : 1;
}

static int find_twins(struct put *put, struct error *error)
{
	struct input **sorted = calloc(MAX(put->n_inputs, 1), sizeof(struct input *));

	if (!sorted)
		return error_no_memory(error);

	for (size_t i = 0; i < put->n_inputs; i++) {
		sorted[i] = &put->inputs[i];
		sorted[i]->twin = i;
	}
	qsort(sorted, put->n_inputs, sizeof(struct input *), compare_elements);
	for (size_t i = 1; i < put->n_inputs; i++)
		if (compare_results(sorted[i], sorted[i - 1]) == 0)
			sorted[i]->twin = sorted[i - 1]->twin;
	free(sorted);
	return 0;
}

/* A new key that is tied to a replaced one takes after the same tensor. */
static void find_replaced(struct put *put)
{
	struct input *inputs = put->inputs;

	for (size_t i = 0; i < put->n_inputs; i++) {
		inputs[i].replaced = put->precedents.replaced[i];
		if (!inputs[inputs[i].twin].replaced)
			inputs[inputs[i].twin].replaced = inputs[i].replaced;
	}
	for (size_t i = 0; i < put->n_inputs; i++)
		if (!inputs[i].replaced)
			inputs[i].replaced = inputs[inputs[i].twin].replaced;
}

static enum dtype replaced_dtype(const struct input *input)
{
	return input->replaced ? input->replaced->layout.dtype : DTYPE_NONE;
}

static int choose_dtypes(struct put *put, struct error *error)
{
	const char *const *keys = put->options.keys;
	struct cast_options options = { put->options.dtype, put->options.floating_only,
		                        put->options.keep, put->options.n_keep,
		                        put->precedents.base };
	struct cast *casts = calloc(MAX(put->n_inputs, 1), sizeof(*casts));
	int r = casts ? casts_check_options(&options, error) : error_no_memory(error);

	for (size_t i = 0; r == 0 && i < put->n_inputs; i++) {
		const struct input *input = &put->inputs[i];
		struct layout source;

		end_get_layout(&input->end, &source);
		casts[i] = (struct cast){ .key = keys ? keys[i] : NULL,
			                  .twin = input->twin,
			                  .from = source.dtype,
			                  .replaced = replaced_dtype(input) };
		if (layout_count(&source) == 0 ||
		    casts[i].replaced != replaced_dtype(&put->inputs[input->twin]))
			casts[i].twin = i;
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

/* A daemon that shares by IPC handle unasked packs its tensors, and asking would stop that. */
struct put_place put_place_like(const struct handle *precedent)
{
	bool was_asked = precedent->sharing == SHARING_VMM ||
	                 (precedent->sharing == SHARING_IPC && !precedent->borrowed &&
	                  precedent->segment_offset == 0);

	return (struct put_place){ precedent->device, precedent->mode,
		                   was_asked ? precedent->sharing : 0, precedent->pinned };
}

static void choose_place(const struct put *put, struct input *input)
{
	const struct handle *precedent = input->replaced ? input->replaced
	                                                 : put->precedents.largest;
	const tcopy_put_options *options = &put->options;
	struct put_place *place = &input->place;

	*place = precedent ? put_place_like(precedent)
	                   : (struct put_place){ .device = *end_device_id(&input->end) };
	if (options->device && !device_id_equal(&put->device, &place->device))
		*place = (struct put_place){ .device = put->device, .mode = place->mode };
	if (options->mode)
		place->mode = options->mode;
	if (options->sharing)
		place->sharing = options->sharing;
	place->pinned |= options->pinned;
}

static void choose_strides(const struct put *put, struct input *input)
{
	const struct end *end = &input->end;
	struct layout source, replaced;

	end_get_layout(end, &source);
	if (put->options.keep_strides) {
		if (layout_is_dense(&source))
			input->strides = (end->handle ? end->handle->dims : end->dims) +
			                 source.rank;
	} else if (input->replaced) {
		handle_get_layout(input->replaced, &replaced);
		input->needs_strides = layout_is_dense(&replaced) && replaced.rank == source.rank &&
		                       memcmp(replaced.shape, source.shape,
		                              source.rank * sizeof(*source.shape)) == 0;
		if (input->needs_strides)
			input->strides = input->replaced->dims + source.rank;
	}
}

/* Twins that replace unlike tensors get unlike results, and so are twins no more. */
static int choose_results(struct put *put, struct error *error)
{
	if (find_twins(put, error) < 0)
		return -1;
	if (put->precedents.base)
		find_replaced(put);
	if (choose_dtypes(put, error) < 0)
		return -1;

	for (size_t i = 0; i < put->n_inputs; i++) {
		choose_place(put, &put->inputs[i]);
		choose_strides(put, &put->inputs[i]);
	}
	return put->precedents.base ? find_twins(put, error) : 0;
}

static const char *explain_copy(const struct put *put, const struct input *input)
{
	if (!input->end.handle)
		return "it is the caller's own memory, or a copy-on-write array that may have been "
		       "written";
	if (put->precedents.are_writable && !input->end.handle->writable)
		return "it is read-only, and the name can be opened writable";
	return put->precedents.base ? "its dtype, its strides or its memory is not as the name's"
	                            : "its dtype or its memory is not as the options ask";
}

static int decide(struct put *put, struct input *input, struct error *error)
{
	const tcopy_put_options *options = &put->options;
	struct layout source;
	struct layout result;

	end_get_layout(&input->end, &source);
	if (result_layout(input, &result, error) < 0)
		return -1;
	if (!dtype_converts(input->dtype, source.dtype))
		return error_set(error, ERROR_UNSUPPORTED, "there is no conversion from %s to %s",
		                 layout_text(&source).chars, dtype_name(input->dtype));

	if (options->copying != TCOPY_COPY_ALWAYS && is_as_wanted(put, input))
		input->fate = FATE_SHARED;
	else if (options->copying == TCOPY_COPY_NEVER)
		return error_set(error, ERROR_INVALID_ARGUMENT, "%s needs a copy: %s",
		                 layout_text(&source).chars, explain_copy(put, input));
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
	int by_place = memcmp(&a->place, &b->place, sizeof(a->place));

	if (by_place != 0)
		return by_place;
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

/* The bytes of the copies from @next on that go to the same device. */
static uint64_t count_bytes_left(const struct put *put, size_t next)
{
	const struct device_id *device = &put->inputs[next].place.device;
	uint64_t n_bytes = 0;
	struct layout layout;
	struct error later;

	for (const struct input *input = put->inputs + next; input < put->inputs + put->n_inputs;
	     input++)
		if (input->fate <= FATE_COPIED && device_id_equal(&input->place.device, device) &&
		    result_layout(input, &layout, &later) == 0)
			n_bytes += (uint64_t)layout_span(&layout).end;
	return n_bytes;
}

/* The daemon evicts for a put only if all of it would fit. One request needs no count. */
static uint64_t count_later(struct put *put, const Tcopy__Create *create, size_t next)
{
	const struct input *first = &put->inputs[next - create->n_items];

	if (next == put->n_inputs || put->inputs[next].fate > FATE_COPIED)
		return 0;
	if (put->n_bytes_left == 0 ||
	    !device_id_equal(&first[-1].place.device, &first->place.device))
		put->n_bytes_left = count_bytes_left(put, next - create->n_items);
	for (size_t i = 0; i < create->n_items; i++) {
		const struct item_message *message = CONTAINER_OF(create->items[i],
		                                                  struct item_message, item);

		put->n_bytes_left -= (uint64_t)layout_span(&message->layout).end;
	}
	return put->n_bytes_left;
}

/* Creates the copies from @next on that one request can make, and moves @next past them. */
static int create_some(struct put *put, size_t *next, struct error *error)
{
	Tcopy__Create__Item *items[WIRE_BATCH_ENTRIES];
	tcopy_tensor tensors[WIRE_BATCH_ENTRIES];
	struct input *first = &put->inputs[*next];
	size_t most = first->place.sharing == SHARING_IPC ? 1 : WIRE_BATCH_ENTRIES;
	Tcopy__Create create = TCOPY__CREATE__INIT;
	struct arena arena = { 0 };
	int r = 0;

	create.items = items;
	create.device = wire_from_device_id(&first->place.device);
	create.mode = first->place.mode;
	create.sharing = (Tcopy__Sharing)first->place.sharing;
	create.pinned = first->place.pinned != 0;
	create.uninitialised = true;
	for (; r == 0 && *next < put->n_inputs && create.n_items < most &&
	       put->inputs[*next].fate <= FATE_COPIED &&
	       memcmp(&put->inputs[*next].place, &first->place, sizeof(first->place)) == 0;
	     ++*next)
		r = add_item(&create, &put->inputs[*next], &arena, error);

	if (r == 0) {
		create.later_bytes = count_later(put, &create, *next);
		r = tensors_create(put->client, &create, tensors, error);
	}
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
	size_t n_sorted = 1;

	while (n_sorted < put->n_inputs &&
	       compare_inputs(&put->inputs[n_sorted - 1], &put->inputs[n_sorted]) < 0)
		n_sorted++;
	if (n_sorted < put->n_inputs)
		qsort(put->inputs, put->n_inputs, sizeof(*put->inputs), compare_inputs);
	for (size_t next = 0; next < put->n_inputs;)
		if ((put->inputs[next].fate > FATE_COPIED ? share(put, &put->inputs[next++], error)
		                                          : create_some(put, &next, error)) < 0)
			return -1;
	return 0;
}

static int fill_results(struct put *put, struct error *error)
{
	struct fresh fresh = { .client = put->client };
	struct copy_list copies;
	int r = copy_list_init(&copies, put->client, put->n_inputs, false, error);

	for (size_t i = 0; r == 0 && i < put->n_inputs; i++) {
		struct input *input = &put->inputs[i];
		struct pair pair = { .src = input->end };

		if (input->fate != FATE_COPIED)
			continue;
		if (!put->options.stream && device_id_is_host(&input->place.device) &&
		    fresh_can_read(&input->end)) {
			r = fresh_fill(&fresh, put->results[input->index], &input->end, error);
			continue;
		}
		r = handle_get(put->client, put->results[input->index], &pair.dst.handle, error);
		if (r == 0) {
			input->end = (struct end){ 0 };
			r = copy_list_add(&copies, &pair, error);
		}
	}
	fresh_deinit(&fresh);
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

	if (!end->place.storage || put->options.copying == TCOPY_COPY_ALWAYS ||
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
		put->inputs[i].index = i;
		if (end_init(&put->inputs[i].end, put->client, &operands[i], error) < 0 ||
		    recognise(put, &put->inputs[i].end, error) < 0)
			return error_prefix(error, "input %zu", i);
	}
	if (choose_results(put, error) < 0)
		return -1;
	for (size_t i = 0; i < put->n_inputs; i++)
		if (decide(put, &put->inputs[i], error) < 0)
			return error_prefix(error, "input %zu", i);
	return make_results(put, error) < 0 ? -1 : fill_results(put, error);
}

int put_all(tcopy_client *client, const tcopy_operand *inputs, size_t n_inputs,
            const tcopy_put_options *options, const struct put_precedents *precedents,
            tcopy_tensor *tensors, struct error *error)
{
	struct put put = { .client = client, .options = *options, .n_inputs = n_inputs };
	struct error ignored;
	int r;

	if (precedents)
		put.precedents = *precedents;
	put.uid = link_uid(&client->link);
	put.inputs = calloc(MAX(n_inputs, 1), sizeof(*put.inputs));
	put.results = calloc(MAX(n_inputs, 1), sizeof(*put.results));

	r = put.inputs && put.results ? put_run(&put, inputs, error) : error_no_memory(error);
	for (size_t i = 0; put.inputs && put.results && i < n_inputs; i++) {
		end_deinit(&put.inputs[i].end, client);
		if (r == 0)
			tensors[i] = put.results[i];
		else if (put.results[i].id != 0)
			handle_delete(client, put.results[i].id, &ignored);
	}
	free(put.results);
	free(put.inputs);
	return r;
}

tcopy_status tcopy_put(tcopy_client *client, const tcopy_operand *inputs, size_t n_inputs,
                       const tcopy_put_options *options, tcopy_tensor *tensors)
{
	tcopy_put_options chosen;
	struct error error;

	if (api_require(client, &error) < 0 ||
	    (n_inputs > 0 &&
	     (api_require(inputs, &error) < 0 || api_require(tensors, &error) < 0)) ||
	    api_read_struct(&chosen, options, &error) < 0)
		return api_return(-1, &error);
	return api_return(put_all(client, inputs, n_inputs, &chosen, NULL, tensors, &error),
	                  &error);
}
