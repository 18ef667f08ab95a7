/* The bound on reserved memory, and what the kernel says of it. */
#pragma once

#include "tests/service/rig.h"

/* On the device under test. */
bool memory_is_within_bound(void);
/* The pages that the host segments of the serving daemon really have. */
int64_t memory_count_resident(void);
/* The same, for those that a process has mapped. */
int64_t memory_count_resident_in(pid_t pid);
