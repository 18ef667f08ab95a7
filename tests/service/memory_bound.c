#include "tests/service/memory_bound.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

bool memory_is_within_bound(void)
{
	return rig_bytes_reserved() <=
	       rig_bytes_used() * 5 / 4 + 64 * MIB + 8 * KIB * rig_status("storages");
}

int64_t memory_count_resident(void)
{
	int64_t n_bytes = 0;
	char pattern[64];
	glob_t paths;

	snprintf(pattern, sizeof(pattern), "/proc/%d/fd/*", (int)rig_status("pid"));
	ck_assert_int_eq(glob(pattern, 0, NULL, &paths), 0);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		char target[64] = "";
		struct stat status;

		if (readlink(paths.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
		    strcmp(target, "/memfd:tcopy (deleted)") == 0 &&
		    stat(paths.gl_pathv[i], &status) == 0)
			n_bytes += status.st_blocks * 512;
	}
	globfree(&paths);
	return n_bytes;
}

int64_t memory_count_resident_in(pid_t pid)
{
	bool is_segment = false;
	int64_t n_bytes = 0;
	char line[512];
	FILE *file;

	snprintf(line, sizeof(line), "/proc/%d/smaps", pid);
	file = fopen(line, "re");
	ck_assert_ptr_nonnull(file);
	while (fgets(line, sizeof(line), file)) {
		if (is_segment && strncmp(line, "Rss:", 4) == 0)
			n_bytes += strtoll(line + 4, NULL, 10) * KIB;
		is_segment = strstr(line, "/memfd:tcopy ") ||
		             (is_segment && strncmp(line, "Rss:", 4) != 0);
	}
	fclose(file);
	return n_bytes;
}
