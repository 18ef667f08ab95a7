/* The requests that make tensors. */
#pragma once

#include "client/objects/handle.h"

/* For a request that is answered by one Tensor. */
int tensor_request(tcopy_client *client, Tcopy__Request *request, tcopy_tensor *tensor,
                   struct error *error);

/* Gives a tensor for each of the items, or none. */
int tensors_create(tcopy_client *client, Tcopy__Create *create, tcopy_tensor *tensors,
                   struct error *error);
/* The same in two steps. Abandon an order that is not collected, and deinitialise the exchange. */
int tensors_order(tcopy_client *client, Tcopy__Create *create, struct exchange *exchange,
                  struct error *error);
int tensors_collect(tcopy_client *client, struct exchange *exchange, size_t count,
                    tcopy_tensor *tensors, struct error *error);

/* @layout's offset counts from @base's first element. */
int tensor_view(tcopy_client *client, const struct handle *base, const struct layout *layout,
                tcopy_tensor *view, struct error *error);
