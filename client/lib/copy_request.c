#include "client/lib/copy_request.h"

struct view_message {
	struct layout layout;
	Tcopy__Layout message;
};

struct pair_message {
	Tcopy__Copy__Pair pair;
	Tcopy__Copy__Side dst, src;
	struct pair_message *previous;
	struct view_message views[];
};

static Tcopy__Layout *view_init(struct view_message *view, const struct plan *plan,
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
	return &view->message;
}

int copy_request_add(struct copy_request *request, uint64_t dst, uint64_t src,
                     const struct plan *plan, struct error *error)
{
	struct pair_message *message = arena_allocate(
		&request->arena, sizeof(*message) + (plan ? 2 : 0) * sizeof(struct view_message));

	if (!message)
		return error_no_memory(error);

	tcopy__copy__pair__init(&message->pair);
	tcopy__copy__side__init(&message->dst);
	tcopy__copy__side__init(&message->src);
	message->pair.destination = &message->dst;
	message->pair.source = &message->src;
	message->dst.handle = dst;
	message->src.handle = src;
	if (plan) {
		message->dst.view = view_init(&message->views[0], plan, &plan->dst);
		message->src.view = view_init(&message->views[1], plan, &plan->src);
	}

	message->previous = request->last;
	request->last = message;
	request->n_pairs++;
	return 0;
}

int copy_request_send(struct copy_request *request, struct link *link, bool reshape,
                      uint64_t first_number, struct exchange *exchange, struct error *error)
{
	Tcopy__Request envelope = TCOPY__REQUEST__INIT;
	Tcopy__Copy__Pair *pairs[WIRE_BATCH_ENTRIES];
	struct pair_message *message = request->last;
	Tcopy__Copy copy = TCOPY__COPY__INIT;
	int r;

	for (size_t i = request->n_pairs; i-- > 0; message = message->previous)
		pairs[i] = &message->pair;
	copy.pairs = pairs;
	copy.n_pairs = request->n_pairs;
	copy.reshape = reshape;
	copy.first_number = first_number;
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
