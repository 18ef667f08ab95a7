#include "daemon/memory/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/util.h"

static uint64_t read_limit(const char *mount, const char *group, const char *name)
{
	char path[2 * PATH_MAX];
	uint64_t limit = UINT64_MAX;
	char line[32];
	FILE *file;

	snprintf(path, sizeof(path), "%s%s/%s", mount, group, name);
	file = fopen(path, "re");
	if (!file)
		return limit;
	if (fgets(line, sizeof(line), file) && strcmp(line, "max\n") != 0)
		limit = strtoull(line, NULL, 10);
	fclose(file);
	return limit;
}

/* Shortens @group step by step. In a container, only the last step may exist. */
static uint64_t lowest_limit(const char *mount, char *group, const char *name)
{
	uint64_t lowest = read_limit(mount, group, name);

	for (char *slash; (slash = strrchr(group, '/'));) {
		uint64_t limit;

		*slash = '\0';
		limit = read_limit(mount, group, name);
		lowest = MIN(lowest, limit);
	}
	return lowest;
}

uint64_t cgroup_memory_limit(void)
{
	static const char version_1[] = ":memory:";
	static const char version_2[] = "0::";
	FILE *file = fopen("/proc/self/cgroup", "re");
	uint64_t limit = UINT64_MAX;
	char line[PATH_MAX];

	if (!file)
		return limit;
	while (limit == UINT64_MAX && fgets(line, sizeof(line), file)) {
		char *controller = strstr(line, version_1);

		line[strcspn(line, "\n")] = '\0';
		if (strncmp(line, version_2, strlen(version_2)) == 0)
			limit = lowest_limit("/sys/fs/cgroup", line + strlen(version_2),
			                     "memory.max");
		else if (controller)
			limit = lowest_limit("/sys/fs/cgroup/memory",
			                     controller + strlen(version_1),
			                     "memory.limit_in_bytes");
	}
	fclose(file);
	return limit;
}
