#include "tests/chaos/weights.h"

#include <inttypes.h>
#include <stdlib.h>

#include "src/base/util.h"
#include "tests/chaos/peek.h"

#define WORDS_AT_A_TIME (32 * KIB)

/* From half of the largest model's up. */
int64_t weight_count_words(const struct ledger *ledger, struct weight weight)
{
	int64_t n_most = ledger->n_model_bytes / N_MODEL_WEIGHTS / (int64_t)sizeof(uint64_t);

	return n_most / 2 + n_most / 2 * weight.model / (N_MODELS - 1) - weight.number;
}

static uint64_t mask_of(struct weight weight, int64_t place)
{
	uint64_t which = (uint64_t)weight.model * N_MODEL_WEIGHTS + (uint64_t)weight.number + 1;

	return ((which << 40) + (uint64_t)place) * 0x9e3779b97f4a7c15;
}

/* The words are this thread's own, and watching them would take most of the test's time. */
__attribute__((no_sanitize("thread"))) uint64_t *weight_make_words(const struct ledger *ledger,
                                                                   struct weight weight,
                                                                   uint64_t seed)
{
	int64_t count = weight_count_words(ledger, weight);
	uint64_t *words = malloc((size_t)count * sizeof(*words));

	if (!words)
		fail("there is no memory for a weight");
	for (int64_t i = 0; i < count; i++)
		words[i] = mask_of(weight, i) ^ seed;
	return words;
}

__attribute__((no_sanitize("thread"))) static void check_words(struct weight weight,
                                                               const uint64_t *words, int64_t first,
                                                               int64_t count, uint64_t least,
                                                               uint64_t most)
{
	for (int64_t i = 0; i < count; i++) {
		uint64_t seed = words[i] ^ mask_of(weight, first + i);

		if (seed < least || seed > most)
			fail("word %" PRId64 " of weight %d of model %d has the seed %" PRIu64
			     ", and not %" PRIu64 " to %" PRIu64,
			     first + i, weight.number, weight.model, seed, least, most);
	}
}

void weight_verify(struct actor *actor, struct weight weight, const void *mapped, uint64_t least,
                   const _Atomic uint64_t *most)
{
	static uint64_t words[WORDS_AT_A_TIME];
	int64_t n_words = weight_count_words(actor->ledger, weight);

	for (int64_t first = 0; first < n_words; first += WORDS_AT_A_TIME) {
		int64_t count = MIN(n_words - first, (int64_t)WORDS_AT_A_TIME);

		if (!peek(actor->device, (const uint64_t *)mapped + first, words,
		          (size_t)count * sizeof(*words)))
			fail("the driver cannot read a weight");
		check_words(weight, words, first, count, least, *most);
	}
	actor->ledger->n_bytes_verified += (uint64_t)n_words * sizeof(*words);
}
