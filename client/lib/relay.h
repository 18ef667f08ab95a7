/* Copies between the caller's host memory and a GPU tensor, with no CUDA in this process. */
#pragma once

#include "client/lib/handle.h"

/* In @plan, the tensor's side has no device, and its address counts from its storage's start. */
int relay_copy(tcopy_client *client, const struct handle *tensor, const struct plan *plan,
               struct error *error);
