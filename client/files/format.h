/*
 * A file format knows headers and nothing else: where each tensor's bytes are, or where they will
 * go. Moving the bytes is the same for all formats, and is the job of fill.c and save.c.
 */
#pragma once

#include "client/files/contents.h"
#include "client/files/input.h"

/* The bytes before a file's first tensor. The owner frees them. */
struct header {
	char *bytes;
	size_t n_bytes;
};

struct format {
	const char *extension;

	/*
	 * Lists a file's tensors, each of which is checked to lie inside it. The caller passes
	 * zeroed @contents, and deinitialises them whatever the result.
	 */
	int (*list)(struct input *input, struct contents *contents, struct error *error);

	/* Sets each tensor's position, so that they follow the header without a gap. */
	int (*lay_out)(struct contents *contents, struct header *header, struct error *error);
};

/* Which of a format's @names, if any, is @name. */
enum dtype format_find_dtype(const char *const names[DTYPE_END], const char *name);
