/* One tensor of a model, as casts_decide() sees it. */
#pragma once

#include <stddef.h>

#include "src/tensor/dtype.h"

struct cast {
	const char *key; /* NULL in all of a list, or in none */
	size_t twin;     /* the tensor that it is tied to, which has no other twin; or itself */
	enum dtype from, to;
	enum dtype replaced; /* in an update, of the tensor whose place it takes, if any */
};
