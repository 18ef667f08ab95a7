#include "daemon/memory/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/util.h"

/* What a version of cgroups calls things. */
struct hierarchy {
	const char *mount, *limit, *usage;
	const char *reclaimable[2]; /* lines of memory.stat */
};

static const struct hierarchy version_1 = { "/sys/fs/cgroup/memory",
	                                    "memory.limit_in_bytes",
	                                    "memory.usage_in_bytes",
	                                    { "total_active_file ", "total_inactive_file " } };
static const struct hierarchy version_2 = {
	"/sys/fs/cgroup", "memory.max", "memory.current", { "active_file ", "inactive_file " }
};

typedef uint64_t measure(const struct hierarchy *hierarchy, const char *group);

/* The number on the first line that starts with @label, or else @absent. */
static uint64_t read_number(const struct hierarchy *hierarchy, const char *group, const char *name,
                            const char *label, uint64_t absent)
{
	char path[2 * PATH_MAX];
	uint64_t number = absent;
	char line[64];
	FILE *file;

	snprintf(path, sizeof(path), "%s%s/%s", hierarchy->mount, group, name);
	file = fopen(path, "re");
	if (!file)
		return number;
	while (number == absent && fgets(line, sizeof(line), file))
		if (strncmp(line, label, strlen(label)) == 0 && strcmp(line, "max\n") != 0)
			number = strtoull(line + strlen(label), NULL, 10);
	fclose(file);
	return number;
}

static uint64_t read_limit(const struct hierarchy *hierarchy, const char *group)
{
	return read_number(hierarchy, group, hierarchy->limit, "", UINT64_MAX);
}

static uint64_t read_free(const struct hierarchy *hierarchy, const char *group)
{
	uint64_t limit = read_limit(hierarchy, group);
	uint64_t n_used;

	if (limit == UINT64_MAX)
		return limit;

	n_used = read_number(hierarchy, group, hierarchy->usage, "", 0);
	for (size_t i = 0; i < ARRAY_SIZE(hierarchy->reclaimable); i++) {
		uint64_t n_cached = read_number(hierarchy, group, "memory.stat",
		                                hierarchy->reclaimable[i], 0);

		n_used -= MIN(n_used, n_cached);
	}
	return limit - MIN(limit, n_used);
}

/* Shortens @group step by step. In a container, only the last step may exist. */
static uint64_t lowest_above(const struct hierarchy *hierarchy, char *group, measure *read)
{
	uint64_t lowest = read(hierarchy, group);

	for (char *slash; (slash = strrchr(group, '/'));) {
		uint64_t number;

		*slash = '\0';
		number = read(hierarchy, group);
		lowest = MIN(lowest, number);
	}
	return lowest;
}

static uint64_t find_lowest(measure *read)
{
	static const char label_1[] = ":memory:";
	static const char label_2[] = "0::";
	FILE *file = fopen("/proc/self/cgroup", "re");
	uint64_t lowest = UINT64_MAX;
	char line[PATH_MAX];

	if (!file)
		return lowest;
	while (lowest == UINT64_MAX && fgets(line, sizeof(line), file)) {
		char *controller = strstr(line, label_1);

		line[strcspn(line, "\n")] = '\0';
		if (strncmp(line, label_2, strlen(label_2)) == 0)
			lowest = lowest_above(&version_2, line + strlen(label_2), read);
		else if (controller)
			lowest = lowest_above(&version_1, controller + strlen(label_1), read);
	}
	fclose(file);
	return lowest;
}

uint64_t cgroup_memory_limit(void)
{
	return find_lowest(read_limit);
}

uint64_t cgroup_memory_free(void)
{
	return find_lowest(read_free);
}
