/* Inputs as files to load. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* Its bytes are in memory, whatever is under the path. */
struct scratch_file {
	const char *path;
	int fd;
};

void scratch_file_init(struct scratch_file *file, const char *name);
void scratch_file_set(const struct scratch_file *file, const void *bytes, size_t n_bytes);

/* Overwrites some bytes with a little-endian number. */
void scratch_file_put_number(const struct scratch_file *file, size_t offset, uint64_t number,
                             size_t n_bytes);

/*
 * Loading gives an error, or tensors whose bytes can all be read. If @copy's format can hold them,
 * what is saved there lists the same.
 */
void files_try(const struct scratch_file *file, const struct scratch_file *copy);
