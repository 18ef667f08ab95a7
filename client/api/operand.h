/* Checks a caller's operand, and makes it one side of a copy. */
#pragma once

#include "client/copy/pair.h"

int end_init(struct end *end, tcopy_client *client, const tcopy_operand *operand,
             struct error *error);
