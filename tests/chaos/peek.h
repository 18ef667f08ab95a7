/* Memory on @device, which is "cpu" or the first GPU, reached without tcopy or Check. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool peek(const char *device, const void *mapped, void *bytes, size_t n_bytes);
bool poke(const char *device, void *mapped, const void *bytes, size_t n_bytes);

/* NULL after a failure. */
void *own_memory_new(const char *device, size_t n_bytes);
void own_memory_free(const char *device, void *memory);
