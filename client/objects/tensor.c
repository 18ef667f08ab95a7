#include "client/objects/tensor.h"

int tensor_request(tcopy_client *client, Tcopy__Request *request, tcopy_tensor *tensor,
                   struct error *error)
{
	struct exchange exchange = { 0 };
	int r = link_call(&client->link, request, TCOPY__REPLY__KIND_TENSOR, &exchange, error);

	if (r == 0)
		r = handle_add_tensor(client, exchange.reply->tensor, tensor, error);
	exchange_deinit(&client->link, &exchange);
	return r;
}

static int add_all(tcopy_client *client, const Tcopy__Tensors *made, tcopy_tensor *tensors,
                   struct error *error)
{
	struct error ignored;
	int r = 0;

	for (size_t i = 0; r == 0 && i < made->n_tensors; i++)
		r = handle_add_tensor(client, made->tensors[i], &tensors[i], error);
	for (size_t i = 0; r < 0 && i < made->n_tensors; i++)
		if (handle_delete(client, made->tensors[i]->handle, &ignored) < 0)
			link_queue_delete(&client->link, made->tensors[i]->handle);
	return r;
}

int tensors_order(tcopy_client *client, Tcopy__Create *create, struct exchange *exchange,
                  struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;

	WIRE_SET_REQUEST(&request, CREATE, create, create);
	return link_start(&client->link, &request, exchange, error);
}

int tensors_collect(tcopy_client *client, struct exchange *exchange, size_t count,
                    tcopy_tensor *tensors, struct error *error)
{
	if (link_collect(&client->link, exchange, TCOPY__REPLY__KIND_TENSORS, error) < 0)
		return -1;
	if (exchange->reply->tensors->n_tensors != count)
		return error_set(error, ERROR_SYSTEM, "the daemon made %zu tensors, not %zu",
		                 exchange->reply->tensors->n_tensors, count);
	return add_all(client, exchange->reply->tensors, tensors, error);
}

static int add_like(tcopy_client *client, const struct handle *first, const Tcopy__Layout *message,
                    const uint64_t *numbers, tcopy_tensor *tensor, struct error *error)
{
	struct handle fields = *first;
	struct layout layout;

	fields.storage = numbers[WIRE_REST_STORAGE];
	fields.storage_bytes = numbers[WIRE_REST_STORAGE_BYTES];
	fields.segment = numbers[WIRE_REST_SEGMENT];
	fields.segment_offset = numbers[WIRE_REST_SEGMENT_OFFSET];
	return handle_add(client, numbers[WIRE_REST_HANDLE],
	                  wire_to_layout(message, &layout, error) < 0
	                          ? NULL
	                          : handle_new(&fields, &layout, error),
	                  tensor, error);
}

static int add_briefly(tcopy_client *client, const Tcopy__Create *create,
                       const Tcopy__Tensors *made, tcopy_tensor *tensors, struct error *error)
{
	struct error ignored;
	struct handle first;
	int r;

	if (made->n_tensors != 1 || made->n_rest != (create->n_items - 1) * WIRE_REST_END)
		return error_set(error, ERROR_SYSTEM, "the daemon did not make %zu tensors",
		                 create->n_items);

	r = handle_add_tensor(client, made->tensors[0], &tensors[0], error);
	if (r == 0)
		r = handle_read_fields(made->tensors[0], &first, error);
	for (size_t i = 1; r == 0 && i < create->n_items; i++)
		r = add_like(client, &first, create->items[i]->layout,
		             made->rest + (i - 1) * WIRE_REST_END, &tensors[i], error);
	for (size_t i = 0; r < 0 && i < create->n_items; i++) {
		uint64_t id = i == 0 ? made->tensors[0]->handle
		                     : made->rest[(i - 1) * WIRE_REST_END + WIRE_REST_HANDLE];

		if (handle_delete(client, id, &ignored) < 0)
			link_queue_delete(&client->link, id);
	}
	return r;
}

int tensors_create(tcopy_client *client, Tcopy__Create *create, tcopy_tensor *tensors,
                   struct error *error)
{
	struct exchange exchange = { 0 };
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	int r;

	create->brief = true;
	WIRE_SET_REQUEST(&request, CREATE, create, create);
	r = link_call(&client->link, &request, TCOPY__REPLY__KIND_TENSORS, &exchange, error);
	if (r == 0)
		r = add_briefly(client, create, exchange.reply->tensors, tensors, error);
	exchange_deinit(&client->link, &exchange);
	return r;
}

int tensor_view(tcopy_client *client, const struct handle *base, const struct layout *layout,
                tcopy_tensor *view, struct error *error)
{
	Tcopy__Reinterpret reinterpret = TCOPY__REINTERPRET__INIT;
	Tcopy__Layout wire_layout = wire_from_layout(layout);
	Tcopy__Request request = TCOPY__REQUEST__INIT;

	reinterpret.handle = base->id;
	reinterpret.layout = &wire_layout;
	WIRE_SET_REQUEST(&request, REINTERPRET, reinterpret, &reinterpret);
	return tensor_request(client, &request, view, error);
}
