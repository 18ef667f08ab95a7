#pragma once

#include <stdint.h>

/* The lowest memory limit of this process's cgroup and those above it, or UINT64_MAX. */
uint64_t cgroup_memory_limit(void);
/* What those limits leave, if cached files are given up. */
uint64_t cgroup_memory_free(void);
