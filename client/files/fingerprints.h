/*
 * A pipe's tensors pass once, and may be cast on the way. So those that may be tied are compared by
 * a 128-bit hash of the bytes that arrived, with a random seed.
 */
#pragma once

#include "client/files/contents.h"

struct fingerprints;

int fingerprints_new(const struct contents *contents, struct fingerprints **fingerprintsp,
                     struct error *error);
void fingerprints_free(struct fingerprints *fingerprints);

/* Takes the bytes of @tensor from its byte @offset on. Each tensor comes whole and in order. */
void fingerprints_add(struct fingerprints *fingerprints, size_t tensor, int64_t offset,
                      const void *bytes, int64_t n_bytes);

bool fingerprints_match(const struct fingerprints *fingerprints, size_t a, size_t b);
