/* Seeded random copies on every route, against the naive reference. */
#include <stdlib.h>

#include "tests/service/rig.h"
#include "tests/support/reference.h"

/* Those from PINNED on need a GPU. */
enum place {
	HOST_ARRAY,
	HOST,
	PINNED,
	GPU_ARRAY,
	GPU,
	SECOND_GPU
};

static const char *const place_names[] = { "a host array", "the host", "pinned memory",
	                                   "a GPU array",  "the GPU",  "the second GPU" };
static const char *const kernel_sets[] = { "the best", "avx2", "portable" };
static const char *const orders[] = { "late", "eager", "random" };

/* The memory around one side of a copy. @bytes is a host array itself, and otherwise a copy. */
struct buffer {
	enum place place;
	size_t n_bytes;
	char *bytes;
	char *gpu_memory;
	tcopy_tensor tensor;
};

static bool is_array(enum place place)
{
	return place == HOST_ARRAY || place == GPU_ARRAY;
}

static enum place draw_place(struct random *random)
{
	return (enum place)random_between(random, 0,
	                                  !rig.on_gpu         ? HOST
	                                  : rig.second_gpu[0] ? SECOND_GPU
	                                                      : GPU);
}

static struct buffer buffer_new(enum place place, size_t n_bytes, struct random *random)
{
	struct buffer buffer = { .place = place, .n_bytes = n_bytes, .bytes = malloc(n_bytes) };
	const char *device = place == GPU          ? rig.device
	                     : place == SECOND_GPU ? rig.second_gpu
	                                           : "cpu";
	int64_t count = (int64_t)n_bytes;

	random_fill(random, buffer.bytes, n_bytes);
	if (place == GPU_ARRAY)
		buffer.gpu_memory = rig_gpu_memory_new(buffer.bytes, n_bytes);
	if (is_array(place))
		return buffer;

	buffer.tensor = place == PINNED
	                        ? rig_create_pinned(TCOPY_UINT8, 1, &count)
	                        : rig_create_on(rig.client, device, TCOPY_UINT8, 1, &count, NULL);
	rig_write(rig.client, buffer.tensor, buffer.bytes);
	return buffer;
}

static void buffer_free(struct buffer *buffer)
{
	if (buffer->gpu_memory)
		rig_gpu_memory_free(buffer->gpu_memory);
	free(buffer->bytes);
}

static void buffer_fetch(struct buffer *buffer)
{
	if (buffer->place == GPU_ARRAY)
		rig_peek(buffer->gpu_memory, buffer->bytes, buffer->n_bytes);
	else if (buffer->place != HOST_ARRAY)
		rig_read(rig.client, buffer->tensor, buffer->bytes);
}

/* The operand may point at @array. */
static tcopy_operand buffer_view(const struct buffer *buffer, const struct layout *layout,
                                 tcopy_array *array)
{
	tcopy_reinterpret_options options = {
		.size = sizeof(options),
		.strides = layout->strides,
		.offset = layout->offset,
		.dtype = (tcopy_dtype)layout->dtype,
		.conjugate = layout->flags & LAYOUT_CONJUGATE,
		.negate = layout->flags & LAYOUT_NEGATE,
	};
	char *start = buffer->gpu_memory ? buffer->gpu_memory : buffer->bytes;
	tcopy_operand operand = { 0 };

	if (!is_array(buffer->place)) {
		ck_assert_ok(tcopy_reinterpret(rig.client, buffer->tensor, (int)layout->rank,
		                               layout->shape, &options, &operand.tensor));
		return operand;
	}
	*array = rig_array(start + layout->offset * dtype_size(layout->dtype), options.dtype,
	                   (int)layout->rank, layout->shape);
	array->strides = layout->strides;
	array->device = buffer->gpu_memory ? rig.device : NULL;
	array->conjugate = options.conjugate;
	array->negate = options.negate;
	operand.array = array;
	return operand;
}

/* A tensor's strides are never negative. */
static void straighten(struct layout *layout)
{
	for (unsigned i = 0; i < layout->rank; i++) {
		if (layout->strides[i] < 0) {
			layout->offset += MAX(layout->shape[i] - 1, 0) * layout->strides[i];
			layout->strides[i] *= -1;
		}
	}
}

/* Gives the source the destination's sizes in a random order, which few strides can reshape. */
static void scramble_source(struct sample *sample, struct random *random)
{
	const struct layout *dst = &sample->dst;
	struct layout *src = &sample->src;
	struct layout drawn = *src;
	unsigned n_missing = dst->rank - drawn.rank;

	src->rank = dst->rank;
	for (unsigned i = 0; i < dst->rank; i++) {
		bool repeats = i < n_missing || drawn.shape[i - n_missing] == 1;
		int64_t other = random_between(random, 0, i);

		src->shape[i] = src->shape[other];
		src->strides[i] = src->strides[other];
		src->shape[other] = dst->shape[i];
		src->strides[other] = repeats ? 0 : drawn.strides[i - n_missing];
	}
}

/* Makes the source the destination, moved by up to 40 elements either way. */
static void shift_source(struct sample *sample, struct random *random)
{
	sample->src = sample->dst;
	sample->src.offset += random_between(random, 0, 40);
	sample->dst.offset += random_between(random, 0, 40);
	sample->dst_bytes += 40 * reference_dtype_size(sample->dst.dtype);
	sample->src_bytes = sample->dst_bytes;
}

static struct layout row_major(const struct layout *shape, enum dtype dtype, unsigned flags)
{
	struct layout layout = *shape;
	int64_t stride = 1;

	layout.dtype = dtype;
	layout.flags = flags;
	layout.offset = 0;
	for (unsigned i = layout.rank; i-- > 0; stride *= layout.shape[i])
		layout.strides[i] = stride;
	return layout;
}

static void reference_reshape(void *dst_bytes, const struct layout *dst, const void *src_bytes,
                              const struct layout *src)
{
	struct layout stored = *src;
	struct layout gathered = row_major(src, src->dtype, 0);
	struct layout reshaped = row_major(dst, src->dtype, src->flags);
	char *flat = malloc(layout_count(src) * reference_dtype_size(src->dtype) + 1);

	stored.flags = 0;
	reference_copy(flat, &gathered, src_bytes, &stored);
	reference_copy(dst_bytes, dst, flat, &reshaped);
	free(flat);
}

/* How a copy is asked for, which decides where one between tensors runs. */
enum way {
	ALONE,
	IN_A_BATCH,
	ASYNCHRONOUSLY,
	MAPPED, /* which on a GPU puts it in the default stream */
	MAPPED_ASYNCHRONOUSLY,
	WAY_END
};

static tcopy_mapping *map_if_tensor(tcopy_operand operand)
{
	tcopy_mapping *mapping = NULL;

	if (!operand.array)
		ck_assert_ok(tcopy_map(rig.client, operand.tensor, &mapping));
	return mapping;
}

static void copy_views(const struct buffer *dst, const struct buffer *src,
                       const struct sample *sample, bool reshape, enum way way)
{
	tcopy_copy_options options = { .size = sizeof(options), .reshape = reshape };
	tcopy_array arrays[2];
	tcopy_pair pair = { buffer_view(dst, &sample->dst, &arrays[0]),
		            buffer_view(src, &sample->src, &arrays[1]) };
	tcopy_mapping *mappings[2] = { 0 };
	tcopy_fence *fence;

	if (way >= MAPPED) {
		mappings[0] = map_if_tensor(pair.destination);
		mappings[1] = map_if_tensor(pair.source);
	}
	if (way == IN_A_BATCH) {
		tcopy_tensor empty = rig_create(rig.client, TCOPY_UINT8, SHAPE(0));
		tcopy_pair pairs[] = { { .destination.tensor = empty, .source.tensor = empty },
			               pair };

		ck_assert_ok(tcopy_copy_many(rig.client, pairs, 2, &options));
	} else if (way == ASYNCHRONOUSLY || way == MAPPED_ASYNCHRONOUSLY) {
		ck_assert_ok(tcopy_copy_async(rig.client, &pair, 1, &options, &fence));
		rig_finish(fence);
	} else if (pair.destination.array) {
		ck_assert_ok(tcopy_read(rig.client, pair.destination.array, pair.source.tensor,
		                        &options));
	} else if (pair.source.array) {
		ck_assert_ok(tcopy_write(rig.client, pair.destination.tensor, pair.source.array,
		                         &options));
	} else {
		ck_assert_ok(tcopy_copy(rig.client, pair.destination.tensor, pair.source.tensor,
		                        &options));
	}
	tcopy_unmap(mappings[0]);
	tcopy_unmap(mappings[1]);
}

static void check_random_copy(struct random *random, int64_t max_elements)
{
	enum place to = draw_place(random);
	bool overlaps = !is_array(to) && random_between(random, 0, 3) == 0;
	bool reshape = random_between(random, 0, 3) == 0;
	enum place from = overlaps ? to : draw_place(random);
	struct sample sample;

	while (is_array(to) && is_array(from))
		from = draw_place(random);
	sample_draw(&sample, random, max_elements, true);
	if (!is_array(to))
		straighten(&sample.dst);
	if (!is_array(from))
		straighten(&sample.src);
	if (overlaps && random_between(random, 0, 2) == 0)
		shift_source(&sample, random);
	if (reshape)
		scramble_source(&sample, random);

	struct buffer dst = buffer_new(
		to, overlaps ? MAX(sample.dst_bytes, sample.src_bytes) : sample.dst_bytes, random);
	struct buffer src = overlaps ? dst : buffer_new(from, sample.src_bytes, random);
	char *expected = memcpy(malloc(dst.n_bytes), dst.bytes, dst.n_bytes);

	(reshape ? reference_reshape : reference_copy)(expected, &sample.dst, src.bytes,
	                                               &sample.src);
	copy_views(&dst, &src, &sample, reshape, (enum way)random_between(random, 0, WAY_END - 1));
	buffer_fetch(&dst);
	ck_assert_msg(
		memcmp(dst.bytes, expected, dst.n_bytes) == 0,
		"%s, flags %u, in %s from %s, flags %u, in %s%s", layout_text(&sample.dst).chars,
		sample.dst.flags, place_names[to], layout_text(&sample.src).chars, sample.src.flags,
		overlaps ? "the same storage" : place_names[from], reshape ? ", reshaped" : "");

	ck_assert_ok(tcopy_delete_all(rig.client));
	free(expected);
	if (!overlaps)
		buffer_free(&src);
	buffer_free(&dst);
}

/*
 * On the stand-in: in each stream order, with peer access and without. On the host: with each set
 * of kernels, here and in the daemon.
 */
TEST_LOOP(random_copies_on_every_route_equal_the_reference, rig_has_standin() ? 6
                                                            : rig_has_gpu()   ? 1
                                                                              : 3)
{
	struct random random = { 2 + _i };
	int n_rounds = rig_has_standin() ? 300 : 1000;

	if (rig_has_standin()) {
		setenv("STANDIN_ORDER", orders[_i % 3], 1);
		setenv("STANDIN_PEER", _i < 3 ? "1" : "0", 1);
		rig_restart(NULL);
	} else if (!rig_has_gpu()) {
		setenv("TCOPY_HOST_KERNELS", kernel_sets[_i], 1);
		rig_restart(NULL);
	}
	for (int round = 0; round < n_rounds; round++)
		check_random_copy(&random, round % 100 == 0 ? 3000000 : 5000);
}
