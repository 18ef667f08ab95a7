/*
 * A file format knows headers and nothing else: where each tensor's bytes are, or where they will
 * go. Moving the bytes is the same for all formats, and is the job of load.c and save.c.
 */
#pragma once

#include "client/formats/contents.h"
#include "client/formats/input.h"

/* The bytes before a file's first tensor. The owner frees them. */
struct header {
	char *bytes;
	size_t n_bytes;
};

struct format {
	const char *extension;

	/*
	 * Lists a file's tensors, each of which is checked to lie inside it. The caller passes
	 * zeroed
	 * @contents, and deinitialises them whatever the result.
	 */
	int (*list)(const struct input *input, struct contents *contents, struct error *error);

	/* Sets each tensor's position, so that they follow the header without a gap. */
	int (*lay_out)(struct contents *contents, struct header *header, struct error *error);
};

/* By extension, or else safetensors: download caches name their files by a hash alone. */
const struct format *format_for_loading(const char *path);

/* By extension. */
int format_for_saving(const char *path, const struct format **format, struct error *error);
