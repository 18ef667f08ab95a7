#include "client/files/pieces.h"

#include <string.h>

#include "client/api/api.h"

/*
 * A piece is some slices of one dimension: it has one index in those before, and all of those
 * after.
 */
struct cut {
	int dimension; /* -1 if the whole tensor fits */
	int64_t slice_bytes;
};

static struct cut choose_cut(const tcopy_tensor_info *info, int64_t element_bytes)
{
	struct cut cut = { info->rank - 1, element_bytes };

	while (cut.dimension >= 0 &&
	       info->shape[cut.dimension] <= PIECE_MAX_BYTES / cut.slice_bytes)
		cut.slice_bytes *= info->shape[cut.dimension--];
	return cut;
}

/* How many elements past the tensor's first a slice begins, given its number in row-major order. */
static int64_t slice_offset(const tcopy_tensor_info *info, int dimension, int64_t slice)
{
	int64_t offset = 0;

	for (int i = dimension; i >= 0; i--) {
		offset += slice % info->shape[i] * info->strides[i];
		slice /= info->shape[i];
	}
	return offset;
}

static int visit_views(tcopy_client *client, tcopy_tensor tensor, const tcopy_tensor_info *info,
                       struct cut cut, struct piece piece, piece_visitor *visit, void *context,
                       struct error *error)
{
	tcopy_reinterpret_options options = { .size = sizeof(options),
		                              .strides = info->strides + cut.dimension };
	int64_t n_across = info->shape[cut.dimension];
	int64_t shape[TCOPY_MAX_RANK];
	int64_t n_slices = 1;
	int r = 0;

	for (int i = 0; i <= cut.dimension; i++)
		n_slices *= info->shape[i];
	piece.array.rank = info->rank - cut.dimension;
	piece.array.shape = shape;
	memcpy(shape, info->shape + cut.dimension, piece.array.rank * sizeof(*shape));

	for (int64_t slice = 0; r == 0 && slice < n_slices; slice += shape[0]) {
		shape[0] = MIN(PIECE_MAX_BYTES / cut.slice_bytes, n_across - slice % n_across);
		options.offset = slice_offset(info, cut.dimension, slice);
		piece.position = slice * cut.slice_bytes;
		piece.n_bytes = shape[0] * cut.slice_bytes;

		r = api_check(tcopy_reinterpret(client, tensor, piece.array.rank, shape, &options,
		                                &piece.view),
		              error);
		if (r == 0) {
			r = visit(&piece, context, error);
			tcopy_delete(client, piece.view);
		}
	}
	return r;
}

int pieces_visit(tcopy_client *client, tcopy_tensor tensor, void *buffer, tcopy_dtype buffer_dtype,
                 piece_visitor *visit, void *context, struct error *error)
{
	tcopy_tensor_info info = { .size = sizeof(info) };
	struct piece whole;
	struct cut cut;

	if (api_check(tcopy_describe(client, tensor, &info), error) < 0)
		return -1;
	for (int i = 0; i < info.rank; i++)
		if (info.shape[i] == 0)
			return 0;

	cut = choose_cut(&info, (int64_t)tcopy_dtype_size(buffer_dtype));
	whole = (struct piece){
		.view = tensor,
		.array = { .size = sizeof(tcopy_array),
		           .data = buffer,
		           .dtype = buffer_dtype,
		           .rank = info.rank,
		           .shape = info.shape },
		.n_bytes = cut.slice_bytes,
	};
	if (cut.dimension < 0)
		return visit(&whole, context, error);
	return visit_views(client, tensor, &info, cut, whole, visit, context, error);
}
