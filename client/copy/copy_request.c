#include "client/copy/copy_request.h"

struct view_message {
	struct layout layout;
	Tcopy__Layout message;
};

struct pair_message {
	uint64_t dst, src;
	struct view_message dst_view, src_view;
	struct pair_message *previous;
};

static void view_init(struct view_message *view, const struct plan *plan,
                      const struct plan_side *side)
{
	int64_t size = dtype_size(side->dtype);
	struct layout *layout = &view->layout;

	layout->dtype = side->dtype;
	layout->flags = side->flags;
	layout->rank = plan->rank;
	layout->offset = (int64_t)side->address / size;
	for (unsigned i = 0; i < plan->rank; i++) {
		layout->shape[i] = plan->shape[i];
		layout->strides[i] = side->strides[i] / size;
	}
	view->message = wire_from_layout(layout);
}

int copy_request_add(struct copy_request *request, uint64_t dst, uint64_t src,
                     const struct plan *plan, struct error *error)
{
	struct pair_message *message = arena_allocate(&request->arena, sizeof(*message));

	if (!message)
		return error_no_memory(error);

	message->dst = dst;
	message->src = src;
	view_init(&message->dst_view, plan, &plan->dst);
	view_init(&message->src_view, plan, &plan->src);
	message->previous = request->last;
	request->last = message;
	request->n_pairs++;
	return 0;
}

int copy_request_send(struct copy_request *request, struct link *link, struct exchange *exchange,
                      struct error *error)
{
	Tcopy__Request envelope = TCOPY__REQUEST__INIT;
	struct pair_message *message = request->last;
	Tcopy__Layout *views[2][WIRE_BATCH_ENTRIES];
	uint64_t handles[2][WIRE_BATCH_ENTRIES];
	Tcopy__Copy copy = wire_from_pairs(handles[0], handles[1], request->n_pairs);
	int r;

	for (size_t i = request->n_pairs; i-- > 0; message = message->previous) {
		handles[0][i] = message->dst;
		handles[1][i] = message->src;
		views[0][i] = &message->dst_view.message;
		views[1][i] = &message->src_view.message;
	}
	copy.destination_views = views[0];
	copy.source_views = views[1];
	copy.n_destination_views = copy.n_source_views = request->n_pairs;
	WIRE_SET_REQUEST(&envelope, COPY, copy, &copy);
	r = link_start(link, &envelope, exchange, error);
	copy_request_deinit(request);
	return r;
}

void copy_request_deinit(struct copy_request *request)
{
	arena_deinit(&request->arena);
	*request = (struct copy_request){ 0 };
}
