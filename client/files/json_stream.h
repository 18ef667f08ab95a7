/*
 * Reads a large JSON object from a file, a member at a time. Jansson parses each key and value; as
 * one tree, a header of 100 MB would take it over a gigabyte.
 */
#pragma once

#include <jansson.h>

#include "client/files/contents.h"
#include "client/files/input.h"

struct json_stream;

/* Reads the value of @key, with one call of json_stream_value() or json_stream_object(). */
typedef int json_stream_visitor(struct json_stream *stream, const char *key, void *context,
                                struct error *error);

/*
 * The file's bytes from @begin up to @end are one object. Errors call it "its @noun". Reading it
 * stays within the memory that @contents have left.
 */
int json_stream_read(const struct input *input, int64_t begin, int64_t end, const char *noun,
                     const struct contents *contents, json_stream_visitor *visit, void *context,
                     struct error *error);

/* A string, or another value of up to 256 KiB. The caller owns it. */
int json_stream_value(struct json_stream *stream, json_t **valuep, struct error *error);

/* An object of any size. null is an empty one. */
int json_stream_object(struct json_stream *stream, const char *noun, json_stream_visitor *visit,
                       void *context, struct error *error);
