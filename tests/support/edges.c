#include "tests/support/edges.h"

#include <stdlib.h>
#include <string.h>

#include "src/tensor/scalar.h"

#define MAX_EDGES (1 << 17)

struct list {
	uint64_t *values;
	int64_t count;
};

static void add_neighbours(struct list *list, uint64_t value)
{
	if (list->count + 3 > MAX_EDGES)
		abort();
	list->values[list->count++] = value - 1;
	list->values[list->count++] = value;
	list->values[list->count++] = value + 1;
}

/* Each tie comes after an even digit and after an odd one. */
static void add_integers(struct list *list, unsigned n_bits)
{
	for (unsigned high = 0; high < n_bits; high++) {
		for (unsigned low = 0; low <= high; low++) {
			add_neighbours(list, UINT64_C(1) << high | UINT64_C(1) << low);
			add_neighbours(list, 0 - (UINT64_C(1) << high | UINT64_C(3) << low));
		}
	}
}

static void add_binade(struct list *list, uint64_t exponent, unsigned n_bits)
{
	/* The first digit that a narrower format drops, counted from the point. */
	static const unsigned places[] = { 1, 2, 3, 4, 5, 8, 11, 24 };
	unsigned n_mantissa_bits = n_bits == 32 ? 23 : 52;
	uint64_t sign = UINT64_C(1) << (n_bits - 1);
	uint64_t start = exponent << n_mantissa_bits;
	uint64_t end = (exponent + 1) << n_mantissa_bits;

	add_neighbours(list, start);
	add_neighbours(list, start | sign);
	for (size_t i = 0; i < sizeof(places) / sizeof(*places); i++) {
		uint64_t tie = (end - start) >> places[i];

		add_neighbours(list, start + tie);
		add_neighbours(list, (end - tie) | sign);
		add_neighbours(list, end - 3 * tie);
	}
}

static void add_floats(struct list *list, unsigned n_bits)
{
	uint64_t bias = n_bits == 32 ? 127 : 1023;

	for (uint64_t exponent = 0; exponent <= 2 * bias + 1; exponent++)
		if (exponent <= 1 || exponent >= 2 * bias ||
		    (exponent + 152 >= bias && exponent <= bias + 129))
			add_binade(list, exponent, n_bits);
}

struct edges edges_new(enum dtype dtype)
{
	struct scalar_type type = scalar_type_of(dtype, false, false);
	struct list list = { calloc(MAX_EDGES, sizeof(uint64_t)), 0 };
	int64_t part_size = type.part_bits / 8;
	int64_t size = scalar_size(dtype);
	struct edges edges;

	if (type.part_bits <= 16)
		for (; list.count >> type.part_bits == 0; list.count++)
			list.values[list.count] = (uint64_t)list.count;
	else if (type.kind == DTYPE_KIND_FLOAT)
		add_floats(&list, type.part_bits);
	else
		add_integers(&list, type.part_bits);

	edges.count = list.count + (type.is_complex ? 4 : 0);
	edges.bytes = calloc(MAX_EDGES, (size_t)size);
	for (int64_t i = 0; i < edges.count; i++) {
		uint64_t real = i < list.count ? list.values[i] : (i & 1) * scalar_sign_bit(type);
		uint64_t imaginary = i < list.count ? list.values[list.count - 1 - i]
		                                    : (i >> 1 & 1) * scalar_sign_bit(type);

		memcpy(edges.bytes + i * size, &real, (size_t)part_size);
		memcpy(edges.bytes + i * size + part_size, &imaginary, (size_t)(size - part_size));
	}
	free(list.values);
	return edges;
}
