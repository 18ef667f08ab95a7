/* Runs a copy list. The daemon copies between tensors; pairs with an array run in this process. */
#pragma once

#include "client/copy/copy_list.h"

/* Earlier copies on its storages that the daemon does not know of, or cannot order, are done. */
int copy_list_run(const struct copy_list *copies, struct error *error);

/* Whether one request, sent now, would do it all. */
bool copy_list_is_one_request(const struct copy_list *copies);
int copy_list_send(const struct copy_list *copies, struct exchange *exchange, struct error *error);
