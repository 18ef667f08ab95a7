/* Data that shows a wrong place or a stale write: each word depends on its index and on a seed. */
#pragma once

#include "tests/gpu/probes/buffer.h"

/* Host memory, for the caller to free. Sizes are multiples of 4. */
void *pattern_new(size_t n_bytes, uint32_t seed);
/* Fails unless @bytes hold the pattern, calling them @what. */
void pattern_expect_on_host(const void *bytes, size_t n_bytes, uint32_t seed, const char *what);

/* These reach GPU memory by transfers alone, and are over when they return. */
void *download(CUdeviceptr address, size_t n_bytes);
void upload(CUdeviceptr address, const void *bytes, size_t n_bytes);
void pattern_write(CUdeviceptr address, size_t n_bytes, uint32_t seed);
void pattern_expect(CUdeviceptr address, size_t n_bytes, uint32_t seed, const char *what);

/* The same for whole buffers. */
struct buffer pattern_new_buffer(enum way way, size_t n_bytes, uint32_t seed);
void pattern_expect_buffer(const struct buffer *buffer, uint32_t seed, const char *what);
