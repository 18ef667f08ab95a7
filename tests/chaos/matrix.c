#include "tests/chaos/matrix.h"

#include <stdlib.h>
#include <string.h>

#include "src/base/util.h"
#include "tests/chaos/peek.h"

struct values {
	int64_t shape[2];
	size_t count;
	int32_t *elements;
};

/* Most share a slab, some take the worker and its pool, and a few get a segment of their own. */
static struct values values_new(uint32_t seed)
{
	int64_t side = seed % 256 == 0 ? 1500 : seed % 16 == 0 ? 300 : 1;
	struct random random = { seed };
	struct values values;

	for (int i = 0; i < 2; i++)
		values.shape[i] = random_between(&random, side, side + 60);
	values.count = (size_t)(values.shape[0] * values.shape[1]);
	values.elements = calloc(values.count, sizeof(int32_t));
	if (!values.elements)
		fail("out of memory");
	return values;
}

static struct values values_of(uint32_t seed)
{
	struct values values = values_new(seed);

	for (size_t i = 0; i < values.count; i++)
		values.elements[i] = (int32_t)(seed + i * 2654435761U);
	return values;
}

static tcopy_array array_of(const struct values *values)
{
	return (tcopy_array){ .size = sizeof(tcopy_array),
		              .data = values->elements,
		              .dtype = TCOPY_INT32,
		              .rank = 2,
		              .shape = values->shape };
}

static void compare(struct actor *actor, const struct values *found, const struct values *expected,
                    const char *what, uint32_t seed)
{
	size_t n_bytes = expected->count * sizeof(int32_t);
	size_t i = 0;

	if (memcmp(found->elements, expected->elements, n_bytes) == 0) {
		actor->ledger->n_bytes_verified += n_bytes;
		return;
	}
	while (found->elements[i] == expected->elements[i])
		i++;
	fail("%s, with seed %u: element %zu of %zu is %#x, not %#x", what, seed, i, expected->count,
	     found->elements[i], expected->elements[i]);
}

/* Frees @expected. */
static bool read_and_compare(struct actor *actor, struct matrix matrix, struct values expected,
                             const char *what)
{
	struct values found = values_new(matrix.seed);
	tcopy_array array = array_of(&found);
	bool ok = TRY(actor, tcopy_read(actor->client, &array, matrix.tensor, NULL));

	if (ok)
		compare(actor, &found, &expected, what, matrix.seed);
	free(found.elements);
	free(expected.elements);
	return ok;
}

bool matrix_verify(struct actor *actor, struct matrix matrix)
{
	return read_and_compare(actor, matrix, values_of(matrix.seed), "a tensor");
}

static bool create(struct actor *actor, tcopy_dtype dtype, const int64_t *shape,
                   tcopy_tensor *tensor)
{
	tcopy_create_options options = { .size = sizeof(options),
		                         .device = actor_chance(actor, 4) ? "cpu" : actor->device };

	return TRY(actor, tcopy_create(actor->client, dtype, 2, shape, &options, tensor));
}

static bool copy(struct actor *actor, tcopy_tensor destination, tcopy_tensor source)
{
	tcopy_pair pair = { { destination, NULL }, { source, NULL } };
	tcopy_fence *fence = NULL;
	bool ok;

	if (actor_chance(actor, 2))
		return TRY(actor, tcopy_copy(actor->client, destination, source, NULL));

	ok = TRY(actor, tcopy_copy_async(actor->client, &pair, 1, NULL, &fence)) &&
	     TRY(actor, tcopy_fence_wait(fence, TCOPY_FOREVER));
	tcopy_fence_free(fence);
	return ok;
}

/* By way of the transposed view of a tensor of int64. */
static bool fill_by_copy(struct actor *actor, tcopy_tensor tensor, const tcopy_array *array)
{
	const int64_t *shape = array->shape;
	tcopy_reinterpret_options options = { .size = sizeof(options),
		                              .strides = (int64_t[]){ 1, shape[0] } };
	tcopy_tensor wide = { 0 }, view = { 0 };
	bool ok = create(actor, TCOPY_INT64, (int64_t[]){ shape[1], shape[0] }, &wide) &&
	          TRY(actor, tcopy_reinterpret(actor->client, wide, 2, shape, &options, &view)) &&
	          TRY(actor, tcopy_write(actor->client, view, array, NULL)) &&
	          copy(actor, tensor, view);

	tcopy_delete(actor->client, view);
	tcopy_delete(actor->client, wide);
	return ok;
}

bool matrix_make(struct actor *actor, struct matrix *matrix)
{
	uint32_t seed = (uint32_t)random_next(&actor->random);
	struct values values = values_of(seed);
	tcopy_array array = array_of(&values);
	bool ok;

	*matrix = (struct matrix){ .seed = seed };
	ok = create(actor, TCOPY_INT32, values.shape, &matrix->tensor) &&
	     read_and_compare(actor, *matrix, values_new(seed), "a new tensor") &&
	     (actor_chance(actor, 2)
	              ? fill_by_copy(actor, matrix->tensor, &array)
	              : TRY(actor, tcopy_write(actor->client, matrix->tensor, &array, NULL)));
	free(values.elements);
	return ok;
}

bool matrix_map(struct actor *actor, struct matrix matrix, struct mapped_matrix *mapped)
{
	mapped_matrix_verify(actor, mapped);
	tcopy_unmap(mapped->mapping);
	*mapped = (struct mapped_matrix){ .seed = matrix.seed,
		                          .info.size = sizeof(mapped->info),
		                          .era = actor->era };
	return TRY(actor, tcopy_describe(actor->client, matrix.tensor, &mapped->info)) &&
	       TRY(actor, tcopy_map(actor->client, matrix.tensor, &mapped->mapping));
}

void mapped_matrix_verify(struct actor *actor, const struct mapped_matrix *mapped)
{
	struct values found, expected;

	if (!mapped->mapping)
		return;

	found = values_new(mapped->seed);
	expected = values_of(mapped->seed);
	if (!peek(mapped->info.device, tcopy_mapping_data(mapped->mapping), found.elements,
	          found.count * sizeof(int32_t)))
		fail("the driver cannot read a mapping");
	compare(actor, &found, &expected, "a mapping", mapped->seed);
	actor->ledger->n_old_mappings += mapped->era % 2 == 0 && actor->era >= mapped->era + 2;
	free(found.elements);
	free(expected.elements);
}
