/*
 * What a disk may hold after a power cut, by no more than POSIX promises. Of the changes to the
 * folder's entries since its last sync, any may be kept without the others. Of a file's writes
 * since its last sync, all are kept, or none, or every other one.
 */
#pragma once

#include "tests/crash/disk.h"

struct power_cut {
	const struct journal *journal;
	size_t n_events; /* that came before it */
	unsigned way;    /* below power_cut_count_ways(). Way 0 loses nothing */
};

unsigned power_cut_count_ways(struct power_cut cut);
/* Equal for those that leave the same, but for the files' random names. */
uint64_t power_cut_digest(struct power_cut cut);
/* Makes the folder @path, unless that is lost too. */
void power_cut_restore(struct power_cut cut, const char *path);
