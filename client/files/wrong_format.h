/* The files that people have in hand when they think that they have a checkpoint. */
#pragma once

#include <stddef.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/*
 * What a file that starts with these bytes is, and what to do about it; or NULL. Ask only about a
 * file that its own format has turned down: a real header can start like a pickle.
 */
const char *wrong_format_identify(const char *start, size_t n_bytes);
