/* Options' values, as people type them. Each parser gives NULL, or what is wrong with @text. */
#pragma once

#include <tcopy.h>

/* A shape, or strides. */
struct dims {
	int rank;
	int64_t values[TCOPY_MAX_RANK];
};

/* start:stop:step, or the index @start. */
struct slice {
	bool is_index;
	int64_t start, stop, step;
};

struct slices {
	int count;
	int n_leading; /* those before the "...", if any; the rest are of the last dimensions */
	struct slice items[TCOPY_MAX_RANK];
};

const char *parse_slices(const char *text, struct slices *slices);
const char *parse_dims(const char *text, struct dims *dims);
const char *parse_offset(const char *text, int64_t *offset);
const char *parse_version(const char *text, uint64_t *version);
const char *parse_pid(const char *text, int64_t *pid);
const char *parse_seconds(const char *text, double *seconds);
const char *parse_interval(const char *text, double *seconds);
const char *parse_mode(const char *text, unsigned *mode);
const char *parse_sharing(const char *text, tcopy_sharing *sharing);
const char *parse_eviction(const char *text, tcopy_eviction *eviction);
/* Gives a static string. */
const char *parse_tier(const char *text, const char **tier);

/* The reverse of parse_sharing(). */
const char *sharing_word(tcopy_sharing sharing);
