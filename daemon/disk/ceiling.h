/*
 * The file "versions": a number that no version has passed, so that they only rise, even through a
 * power cut. It is kept far ahead, and so no publish waits for it. A clean stop makes it exact.
 */
#pragma once

#include "daemon/disk/folder.h"

struct ceiling {
	struct folder *folder; /* NULL if nothing is recorded */
	struct file file;
	uint64_t number; /* that is written, or is being */
	bool is_busy;
	struct job job;
};

/* Gives the last daemon's, or UINT64_MAX if that is not known. It blocks, and logs any failure. */
uint64_t ceiling_init(struct ceiling *ceiling, struct folder *folder);
/* These two block too. They are for before the first client, and after the last. */
void ceiling_start(struct ceiling *ceiling, uint64_t highest);
void ceiling_deinit(struct ceiling *ceiling, uint64_t highest);

/* For each new highest version. */
void ceiling_follow(struct ceiling *ceiling, uint64_t highest);
