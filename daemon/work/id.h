/* The ids of segments, storages and handles. For the event thread only. */
#pragma once

#include <stdint.h>

/* Above 0, and above every id of an earlier daemon since the machine started. */
uint64_t id_next(void);
/* Lower ones are an earlier daemon's. */
uint64_t id_first(void);
