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

int tensors_create(tcopy_client *client, Tcopy__Create *create, tcopy_tensor *tensors,
                   struct error *error)
{
	struct exchange exchange = { 0 };
	int r = tensors_order(client, create, &exchange, error);

	if (r == 0)
		r = tensors_collect(client, &exchange, create->n_items, tensors, error);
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
