/* Checks a caller's operand, and makes it one side of a copy. */
#pragma once

#include "client/copy/pair.h"

int end_init(struct end *end, tcopy_client *client, const tcopy_operand *operand,
             struct error *error);

/* Checks a caller's array, and gives where its first element is. */
int array_read(tcopy_client *client, const tcopy_array *given, struct device **devicep,
               uintptr_t *address, struct layout *layout, struct error *error);
/* Whether it says so in the usual words. It needs no check first. */
bool array_is_on_host(const tcopy_array *array);
