#include "tests/chaos/pattern.h"

#include <inttypes.h>
#include <stdio.h>

#include "tests/chaos/peek.h"

static const struct {
	tcopy_dtype dtype;
	size_t n_bytes;
} dtypes[] = {
	{ TCOPY_UINT8, 1 }, { TCOPY_BFLOAT16, 2 }, { TCOPY_FLOAT32, 4 }, { TCOPY_INT64, 8 }
};

/* Most are tiny, and some of those empty. The others take long enough to be killed part way. */
static void make_tensor(struct pattern *pattern, size_t i, bool has_key, struct random *random)
{
	static const int64_t max_sides[PATTERN_MAX_RANK + 1] = { 1, 4096, 64, 16 };
	size_t kind = random_next(random) % ARRAY_SIZE(dtypes);
	int rank = (int)random_between(random, 0, PATTERN_MAX_RANK);
	int64_t max_side = random_next(random) % 3 == 0 ? max_sides[rank] : 6;

	pattern->n_bytes[i] = dtypes[kind].n_bytes;
	for (int axis = 0; axis < rank; axis++) {
		pattern->shapes[i][axis] = random_between(random, 0, max_side);
		pattern->n_bytes[i] *= (size_t)pattern->shapes[i][axis];
	}
	snprintf(pattern->keys[i], sizeof(pattern->keys[i]), "%c.%" PRIx64, (char)('a' + i),
	         random_next(random) >> pattern->sequence % 64);
	random_fill(random, pattern->elements[i], pattern->n_bytes[i]);
	pattern->tensors[i] = (tcopy_frame_tensor){ has_key ? pattern->keys[i] : NULL,
		                                    dtypes[kind].dtype, rank, pattern->shapes[i],
		                                    pattern->elements[i] };
}

void pattern_init(struct pattern *pattern, uint64_t sequence)
{
	struct random random = { sequence };
	size_t n_keys = (size_t)random_between(&random, 0, PATTERN_MAX_TENSORS);
	int64_t max_tag_bytes = random_next(&random) % 4 == 0 ? TCOPY_MAX_TAG_BYTES : 16;

	pattern->sequence = sequence;
	pattern->n_tensors = MAX(n_keys, 1);
	pattern->options = (tcopy_frame_options){ .size = sizeof(pattern->options),
		                                  .tag = pattern->tag,
		                                  .n_tag_bytes = (size_t)random_between(
							  &random, 0, max_tag_bytes) };
	random_fill(&random, pattern->tag, pattern->options.n_tag_bytes);
	for (size_t i = 0; i < pattern->n_tensors; i++)
		make_tensor(pattern, i, n_keys > 0, &random);
}

void pattern_fill(const struct pattern *pattern, struct actor *actor, size_t i, void *memory)
{
	if (pattern->n_bytes[i] > 0 &&
	    !poke(actor->device, memory, pattern->elements[i], pattern->n_bytes[i]))
		fail("the driver cannot write a frame");
}

static bool same(const void *found, const void *expected, size_t n_bytes)
{
	return n_bytes == 0 || memcmp(found, expected, n_bytes) == 0;
}

static void check_elements(const struct pattern *pattern, struct actor *actor, size_t i,
                           const void *mapped, const char *what)
{
	uint8_t found[PATTERN_MAX_TENSOR_BYTES];

	if (pattern->n_bytes[i] > 0 && !peek(actor->device, mapped, found, pattern->n_bytes[i]))
		fail("the driver cannot read a frame");
	if (!same(found, pattern->elements[i], pattern->n_bytes[i]))
		fail("%s %" PRIu64 " has wrong elements in tensor %zu", what, pattern->sequence, i);
	actor->ledger->n_bytes_verified += pattern->n_bytes[i];
}

static bool are_alike(const tcopy_frame_tensor *found, const tcopy_frame_tensor *expected)
{
	return (found->key && expected->key ? strcmp(found->key, expected->key) == 0
	                                    : found->key == expected->key) &&
	       found->dtype == expected->dtype && found->rank == expected->rank &&
	       same(found->shape, expected->shape, (size_t)found->rank * sizeof(*found->shape));
}

void pattern_check_frame(const struct pattern *pattern, struct actor *actor,
                         const tcopy_frame *frame, const char *what)
{
	const tcopy_frame_contents *found = tcopy_frame_describe(frame);

	if (found->sequence != pattern->sequence || found->n_tensors != pattern->n_tensors)
		fail("%s %" PRIu64 " is frame %" PRIu64 ", with %zu tensors and not %zu", what,
		     pattern->sequence, found->sequence, found->n_tensors, pattern->n_tensors);
	if (found->n_tag_bytes != pattern->options.n_tag_bytes ||
	    !same(found->tag, pattern->tag, found->n_tag_bytes))
		fail("%s %" PRIu64 " has a wrong tag", what, pattern->sequence);
	for (size_t i = 0; i < pattern->n_tensors; i++) {
		if (!are_alike(&found->tensors[i], &pattern->tensors[i]))
			fail("%s %" PRIu64 " has a wrong key, dtype or shape in tensor %zu", what,
			     pattern->sequence, i);
		check_elements(pattern, actor, i, found->tensors[i].data, what);
	}
}

void pattern_check_mappings(const struct pattern *pattern, struct actor *actor,
                            tcopy_mapping *const *mappings, const char *what)
{
	for (size_t i = 0; i < pattern->n_tensors; i++)
		check_elements(pattern, actor, i, tcopy_mapping_data(mappings[i]), what);
}
