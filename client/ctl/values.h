/* A tensor's values, abridged as NumPy does. Only the elements that are shown are ever read. */
#pragma once

#include <tcopy.h>

struct values {
	tcopy_dtype dtype; /* of @data */
	int rank;
	int64_t n_shown[TCOPY_MAX_RANK];
	int64_t gap[TCOPY_MAX_RANK]; /* how many are shown before the "..."; 0 if there is none */
	int64_t count;
	bool abridged;
	char *data; /* @count elements in row-major order */
};

/* Deinitialise @values whatever the result. */
tcopy_status values_init(struct values *values, tcopy_client *client, tcopy_tensor tensor,
                         const tcopy_tensor_info *info);
void values_deinit(struct values *values);

/* As nested lists, without a final newline. */
void values_print(const struct values *values, bool json);
