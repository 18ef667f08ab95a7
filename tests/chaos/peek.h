#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Reads mapped memory on @device, which is "cpu" or the first GPU, without tcopy or Check. */
bool peek(const char *device, const void *mapped, void *bytes, size_t n_bytes);
