/* Tells a quantised model by its tensors' keys and dtypes. */
#pragma once

#include "client/api/tensor_cast.h"
#include "src/base/error.h"
#include "src/base/text.h"

/* If the tensors are quantised, appends to @evidence the ones that show it. */
int quantised_find(const struct cast *tensors, size_t n_tensors, struct text *evidence,
                   struct error *error);
