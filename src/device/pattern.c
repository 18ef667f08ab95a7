#include "src/device/pattern.h"

#define N_WORDS (PATTERN_BYTES / sizeof(uint64_t))

_Static_assert(PATTERN_BYTES <= STAGING_BYTES && PATTERN_BYTES <= MEMORY_MIN_GRANULARITY,
               "a pattern fits a staging slot, and the smallest segment");

uint64_t pattern_choose_seed(void)
{
	return (uint64_t)now_ns();
}

/* An odd factor makes all the words differ. */
static uint64_t word_at(uint64_t seed, size_t index)
{
	return (seed + index) * UINT64_C(0x9e3779b97f4a7c15);
}

void pattern_fill(void *bytes, uint64_t seed)
{
	uint64_t *words = bytes;

	for (size_t i = 0; i < N_WORDS; i++)
		words[i] = word_at(seed, i);
}

int pattern_compare(const void *bytes, uint64_t seed, struct error *error)
{
	const uint64_t *words = bytes;
	size_t n_wrong = 0;
	size_t n_zeros = 0;

	for (size_t i = 0; i < N_WORDS; i++) {
		n_wrong += words[i] != word_at(seed, i);
		n_zeros += words[i] == 0;
	}
	if (n_zeros == N_WORDS)
		return error_set(error, ERROR_DEVICE, "it finds only zeros");
	if (n_wrong > 0)
		return error_set(error, ERROR_DEVICE, "it finds %zu of %zu words wrong", n_wrong,
		                 N_WORDS);
	return 0;
}

int pattern_write(struct stream *stream, uintptr_t address, uint64_t seed, struct error *error)
{
	const struct device_ops *ops = stream->device->ops;
	struct staging staging = stream->staging[0];

	if (device_is_host(stream->device)) {
		pattern_fill((void *)address, seed);
		return 0;
	}
	pattern_fill((void *)staging.host, seed);
	if (ops->upload(stream, address, staging.host, PATTERN_BYTES, error) < 0)
		return -1;
	return ops->synchronise(stream, error);
}

int pattern_check(struct stream *stream, uintptr_t address, uint64_t seed, struct error *error)
{
	const struct device_ops *ops = stream->device->ops;
	struct staging staging = stream->staging[0];

	if (device_is_host(stream->device))
		return pattern_compare((const void *)address, seed, error);
	if (ops->download(stream, staging.host, address, PATTERN_BYTES, error) < 0 ||
	    ops->synchronise(stream, error) < 0)
		return -1;
	return pattern_compare((const void *)staging.host, seed, error);
}
