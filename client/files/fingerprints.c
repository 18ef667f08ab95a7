#include "client/files/fingerprints.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "src/base/hash.h"

struct fingerprints {
	XXH3_state_t *state; /* of the tensor that is arriving */
	uint64_t seed;
	XXH128_hash_t hashes[]; /* by index; zero for a tensor with no bytes */
};

int fingerprints_new(const struct contents *contents, struct fingerprints **fingerprintsp,
                     struct error *error)
{
	struct fingerprints *fingerprints = calloc(
		1, sizeof(*fingerprints) + contents->n_tensors * sizeof(*fingerprints->hashes));

	if (fingerprints)
		fingerprints->state = XXH3_createState();
	if (!fingerprints || !fingerprints->state) {
		fingerprints_free(fingerprints);
		return error_no_memory(error);
	}

	fingerprints->seed = hash_key_random().words[0];
	*fingerprintsp = fingerprints;
	return 0;
}

void fingerprints_free(struct fingerprints *fingerprints)
{
	if (fingerprints)
		XXH3_freeState(fingerprints->state);
	free(fingerprints);
}

void fingerprints_add(struct fingerprints *fingerprints, size_t tensor, int64_t offset,
                      const void *bytes, int64_t n_bytes)
{
	if (offset == 0)
		XXH3_128bits_reset_withSeed(fingerprints->state, fingerprints->seed);
	XXH3_128bits_update(fingerprints->state, bytes, n_bytes);
	fingerprints->hashes[tensor] = XXH3_128bits_digest(fingerprints->state);
}

bool fingerprints_match(const struct fingerprints *fingerprints, size_t a, size_t b)
{
	return XXH128_isEqual(fingerprints->hashes[a], fingerprints->hashes[b]);
}
