#include "tests/gpu/probes/pattern.h"

#include <stdlib.h>

static uint32_t word_at(size_t index, uint32_t seed)
{
	uint32_t word = ((uint32_t)index + (seed << 27) + 1) * 0x9e3779b1U;

	return word ^ word >> 15;
}

void *pattern_new(size_t n_bytes, uint32_t seed)
{
	uint32_t *words = malloc(n_bytes);

	if (!words)
		fail("out of host memory");
	for (size_t i = 0; i < n_bytes / sizeof(*words); i++)
		words[i] = word_at(i, seed);
	return words;
}

void pattern_expect_on_host(const void *bytes, size_t n_bytes, uint32_t seed, const char *what)
{
	const uint32_t *words = bytes;

	for (size_t i = 0; i < n_bytes / sizeof(*words); i++)
		if (words[i] != word_at(i, seed))
			fail("wrong data in %s: 0x%08x, not 0x%08x, at byte %zu of %zu", what,
			     words[i], word_at(i, seed), i * sizeof(*words), n_bytes);
}

void *download(CUdeviceptr address, size_t n_bytes)
{
	void *bytes = malloc(n_bytes);

	if (!bytes)
		fail("out of host memory");
	must(driver.cuMemcpyDtoHAsync, bytes, address, n_bytes, NULL);
	context_finish("a download");
	return bytes;
}

void upload(CUdeviceptr address, const void *bytes, size_t n_bytes)
{
	must(driver.cuMemcpyHtoDAsync, address, bytes, n_bytes, NULL);
	context_finish("an upload");
}

void pattern_write(CUdeviceptr address, size_t n_bytes, uint32_t seed)
{
	void *bytes = pattern_new(n_bytes, seed);

	upload(address, bytes, n_bytes);
	free(bytes);
}

void pattern_expect(CUdeviceptr address, size_t n_bytes, uint32_t seed, const char *what)
{
	void *bytes = download(address, n_bytes);

	pattern_expect_on_host(bytes, n_bytes, seed, what);
	free(bytes);
}

struct buffer pattern_new_buffer(enum way way, size_t n_bytes, uint32_t seed)
{
	struct buffer buffer = buffer_new(way, n_bytes);

	pattern_write(buffer.address, buffer.n_bytes, seed);
	return buffer;
}

void pattern_expect_buffer(const struct buffer *buffer, uint32_t seed, const char *what)
{
	pattern_expect(buffer->address, buffer->n_bytes, seed, what);
}
