/* The view that Python's notation picks out of a tensor. */
#pragma once

#include "client/ctl/parse.h"

/* @base_text is for errors. Says why it fails, and returns the exit status. */
int slices_apply(const struct slices *slices, tcopy_client *client, const char *base_text,
                 tcopy_tensor *tensor, struct dims *shape, struct dims *strides);
