#pragma once

#include "src/device/host/plane.h"

/*
 * Copies a plane whose source elements lie closest down its columns. @next is the source of the
 * plane that will follow, to be prefetched, or NULL.
 */
void plane_transpose(const struct plane *plane, const struct recipe *recipe, char *next);
