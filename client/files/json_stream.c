#include "client/files/json_stream.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define WINDOW_BYTES (16 * KIB)
#define MAX_TREE_BYTES (256 * KIB)

struct json_stream {
	const struct input *input;
	const char *noun;
	int64_t position, end;
	const struct contents *contents;
	int64_t key_bytes; /* of the members that are being read */

	char window[WINDOW_BYTES];
	int64_t window_begin, window_end;

	/* While Jansson reads a value. */
	int64_t limit;
	struct error *error;
	bool has_failed;
};

/* Gives how many bytes the window has from the position on: none only at the end. */
static int64_t slide_window(struct json_stream *stream, struct error *error)
{
	if (stream->position < stream->window_begin || stream->position >= stream->window_end) {
		stream->window_begin = stream->position;
		stream->window_end = MIN(stream->position + WINDOW_BYTES, stream->end);
		if (input_read(stream->input, stream->position, stream->window,
		               stream->window_end - stream->position, error) < 0)
			return -1;
	}
	return stream->window_end - stream->position;
}

static const char *window_at_position(const struct json_stream *stream)
{
	return stream->window + (stream->position - stream->window_begin);
}

/* Skips white space, and gives the next byte, or EOF, without taking it. */
static int peek(struct json_stream *stream, int *byte, struct error *error)
{
	for (;; stream->position++) {
		int64_t n_bytes = slide_window(stream, error);

		if (n_bytes < 0)
			return -1;
		*byte = n_bytes > 0 ? (unsigned char)*window_at_position(stream) : EOF;
		if (*byte != ' ' && *byte != '\t' && *byte != '\r' && *byte != '\n')
			return 0;
	}
}

static int unexpected(const struct json_stream *stream, const char *expected, struct error *error)
{
	int64_t n_bytes = MIN(stream->window_end - stream->position, 16);

	return damaged(error, "its %s is not valid JSON at byte %" PRId64 ": expected %s, found %s",
	               stream->noun, stream->position, expected,
	               n_bytes ? text_quote_bytes(window_at_position(stream), n_bytes).chars
	                       : "the end");
}

static size_t feed(void *buffer, size_t size, void *context)
{
	struct json_stream *stream = context;
	int64_t n_bytes = slide_window(stream, stream->error);

	if (n_bytes < 0) {
		stream->has_failed = true;
		return 0;
	}
	n_bytes = MIN(MIN(n_bytes, (int64_t)size), stream->limit - stream->position);
	memcpy(buffer, window_at_position(stream), n_bytes);
	stream->position += n_bytes;
	return n_bytes;
}

/* A string is in memory twice for a while: first in Jansson's buffer, and later in the contents. */
static int64_t room_for_string(const struct json_stream *stream)
{
	return MAX((CONTENTS_MAX_BYTES - stream->contents->charged_bytes) / 2 - stream->key_bytes,
	           0);
}

static int explain(const struct json_stream *stream, bool is_string, const json_error_t *syntax,
                   struct error *error)
{
	bool is_too_long = stream->position >= stream->limit && stream->limit < stream->end;

	if (is_too_long && is_string)
		return contents_refuse_more(error);
	if (is_too_long)
		return error_set(
			error, ERROR_LIMIT,
			"a list or an object in its %s is over the limit of %s, at byte %" PRId64,
			stream->noun, text_size(MAX_TREE_BYTES).chars, stream->position);

	switch (json_error_code(syntax)) {
	case json_error_out_of_memory:
		return error_no_memory(error);
	case json_error_numeric_overflow:
		return damaged(error, "a number in its %s overflows 64 bits, at byte %" PRId64,
		               stream->noun, stream->position);
	case json_error_null_character:
	case json_error_null_byte_in_key:
		return damaged(error,
		               "the text before byte %" PRId64
		               " in its %s has a NUL, which a bundle cannot hold",
		               stream->position, stream->noun);
	default:
		return damaged(error, "its %s is not valid JSON at byte %" PRId64 ": %s",
		               stream->noun, stream->position, text_quote(syntax->text).chars);
	}
}

/*
 * Short of memory, Jansson may blame the text or leave a byte out, so only errno tells. malloc also
 * sets that when it finds memory at its second try, but not twice for the same value.
 */
static int parse(struct json_stream *stream, json_t **valuep, json_error_t *syntax)
{
	size_t flags = JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES;
	int64_t begin = stream->position;

	for (int i = 0; i < 2; i++) {
		errno = 0;
		*valuep = json_load_callback(feed, stream, flags, syntax);
		if (errno != ENOMEM && !stream->has_failed) {
			/* Jansson was fed more than it took. */
			stream->position = begin + syntax->position;
			return 0;
		}
		json_decref(*valuep);
		if (stream->has_failed)
			return -1;
		stream->position = begin;
	}
	return error_no_memory(stream->error);
}

int json_stream_value(struct json_stream *stream, json_t **valuep, struct error *error)
{
	json_error_t syntax;
	int64_t n_allowed;
	json_t *value;
	int first;

	if (peek(stream, &first, error) < 0)
		return -1;

	n_allowed = first == '"' ? room_for_string(stream) : MAX_TREE_BYTES;
	stream->limit = MIN(stream->position + n_allowed, stream->end);
	stream->error = error;
	if (parse(stream, &value, &syntax) < 0)
		return -1;
	if (!value) {
		explain(stream, first == '"', &syntax, error);
		return -1;
	}
	*valuep = value;
	return 0;
}

/* Skips white space, and gives 1 if it has then taken @wanted, or 0 if something else is there. */
static int take(struct json_stream *stream, char wanted, struct error *error)
{
	int byte;

	if (peek(stream, &byte, error) < 0)
		return -1;
	stream->position += byte == wanted;
	return byte == wanted;
}

static int expect(struct json_stream *stream, char wanted, const char *description,
                  struct error *error)
{
	int r = take(stream, wanted, error);

	return r == 0 ? unexpected(stream, description, error) : MIN(r, 0);
}

static int read_member(struct json_stream *stream, json_stream_visitor *visit, void *context,
                       struct error *error)
{
	json_t *key;
	int r;

	if (expect(stream, '"', "a key", error) < 0)
		return -1;
	stream->position--;
	if (json_stream_value(stream, &key, error) < 0)
		return -1;

	stream->key_bytes += (int64_t)json_string_length(key);
	r = expect(stream, ':', "':'", error);
	if (r == 0)
		r = visit(stream, json_string_value(key), context, error);
	stream->key_bytes -= (int64_t)json_string_length(key);
	json_decref(key);
	return r;
}

/* After the opening brace. */
static int read_members(struct json_stream *stream, json_stream_visitor *visit, void *context,
                        struct error *error)
{
	int r = take(stream, '}', error);

	if (r != 0)
		return MIN(r, 0);
	do
		r = read_member(stream, visit, context, error) < 0 ? -1 : take(stream, ',', error);
	while (r > 0);
	return r < 0 ? r : expect(stream, '}', "',' or '}'", error);
}

int json_stream_object(struct json_stream *stream, const char *noun, json_stream_visitor *visit,
                       void *context, struct error *error)
{
	int r = take(stream, '{', error);
	json_t *other;

	if (r > 0)
		return read_members(stream, visit, context, error);
	if (r < 0 || json_stream_value(stream, &other, error) < 0)
		return -1;

	r = json_is_null(other) ? 0 : damaged(error, "its %s is not a JSON object", noun);
	json_decref(other);
	return r;
}

int json_stream_read(const struct input *input, int64_t begin, int64_t end, const char *noun,
                     const struct contents *contents, json_stream_visitor *visit, void *context,
                     struct error *error)
{
	struct json_stream stream = {
		.input = input, .noun = noun, .position = begin, .end = end, .contents = contents
	};
	int after;

	if (expect(&stream, '{', "'{'", error) < 0 ||
	    read_members(&stream, visit, context, error) < 0 || peek(&stream, &after, error) < 0)
		return -1;
	return after == EOF ? 0 : unexpected(&stream, "the end", error);
}
