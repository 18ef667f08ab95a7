/* The formats that tcopy knows. Adding one is a row in format_table.c. */
#pragma once

#include "client/files/format.h"

/*
 * Lists a file in the format that its first bytes name, or else its extension, or else as
 * safetensors: download caches name their files by a hash alone. @path may be NULL.
 */
int format_list(const char *path, struct input *input, struct contents *contents,
                struct error *error);

/* By extension, or else safetensors. @path may be NULL. */
const struct format *format_for_pipe(const char *path);

/* By extension. */
int format_for_saving(const char *path, const struct format **format, struct error *error);
