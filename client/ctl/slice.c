#include "client/ctl/slice.h"

#include <inttypes.h>

#include "client/ctl/output.h"

/* Keeps an indexed dimension, with a size of 1. */
static int narrow(struct slice slice, tcopy_client *client, const char *base_text, int dimension,
                  int64_t size, tcopy_tensor *tensor)
{
	if (slice.is_index) {
		if (slice.start < -size || slice.start >= size)
			return fail("cannot slice '%s': index %" PRId64
			            " is outside dimension %d, of size %" PRId64,
			            base_text, slice.start, dimension, size);
		slice.stop = slice.start == -1 ? size : slice.start + 1;
	}
	if (tcopy_slice(client, *tensor, dimension, slice.start, slice.stop, slice.step, tensor) !=
	    TCOPY_OK)
		return fail_to("slice '%s'", base_text);
	return 0;
}

int slices_apply(const struct slices *slices, tcopy_client *client, const char *base_text,
                 tcopy_tensor *tensor, struct dims *shape, struct dims *strides)
{
	tcopy_tensor_info info = { .size = sizeof(info) };
	bool indexed[TCOPY_MAX_RANK] = { 0 };

	if (tcopy_describe(client, *tensor, &info) != TCOPY_OK)
		return fail_to("slice '%s'", base_text);
	if (slices->count > info.rank)
		return fail("cannot slice '%s': --slice has %d dimensions, but the rank is %d",
		            base_text, slices->count, info.rank);

	for (int i = 0; i < slices->count; i++) {
		int dimension = i < slices->n_leading ? i : info.rank - slices->count + i;

		indexed[dimension] = slices->items[i].is_index;
		if (narrow(slices->items[i], client, base_text, dimension, info.shape[dimension],
		           tensor) != 0)
			return EXIT_FAILURE;
	}
	if (tcopy_describe(client, *tensor, &info) != TCOPY_OK)
		return fail_to("slice '%s'", base_text);

	shape->rank = strides->rank = 0;
	for (int i = 0; i < info.rank; i++) {
		if (!indexed[i]) {
			shape->values[shape->rank++] = info.shape[i];
			strides->values[strides->rank++] = info.strides[i];
		}
	}
	return 0;
}
