#include "client/channel/description.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/wire.h"

#define TENSOR_ALIGNMENT 64
#define LARGEST_ELEMENT_BYTES 16

struct head {
	uint32_t n_row_bytes, n_tag_bytes;
};

struct row {
	uint64_t offset;
	uint16_t dtype, rank;
	uint32_t n_key_bytes; /* with its NUL; 0 for no key */
	int64_t shape[];
};

static size_t row_bytes(size_t rank, size_t n_key_bytes)
{
	return sizeof(struct row) + rank * sizeof(int64_t) + align_up(n_key_bytes, 8);
}

static size_t key_bytes(const tcopy_frame_tensor *tensor)
{
	return tensor->key ? strlen(tensor->key) + 1 : 0;
}

uint64_t frame_tensor_bytes(const tcopy_frame_tensor *tensor)
{
	int64_t n_bytes = dtype_size((enum dtype)tensor->dtype);

	for (int i = 0; i < tensor->rank; i++)
		n_bytes *= tensor->shape[i];
	return (uint64_t)n_bytes;
}

static int check_tensor(const tcopy_frame_tensor *tensor, bool is_alone, uint64_t *n_bytes,
                        struct error *error)
{
	struct wire_text key;

	if (!tensor->key && !is_alone)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "each of a frame's several tensors needs a key");
	if (tensor->key && wire_to_key(wire_from_string(tensor->key), &key, error) < 0)
		return -1;
	if (layout_measure(tensor->dtype, tensor->rank, tensor->shape, n_bytes, error) < 0)
		return tensor->key ? error_prefix(error, "%s", text_quote(tensor->key).chars) : -1;
	return 0;
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int check_keys_differ(const struct outline *outline, struct error *error)
{
	const char **keys = calloc(outline->n_tensors, sizeof(*keys));
	int r = 0;

	if (!keys)
		return error_no_memory(error);

	for (size_t i = 0; i < outline->n_tensors; i++)
		keys[i] = outline->tensors[i].key;
	qsort((void *)keys, outline->n_tensors, sizeof(*keys), compare_keys);
	for (size_t i = 1; r == 0 && i < outline->n_tensors; i++)
		if (strcmp(keys[i - 1], keys[i]) == 0)
			r = error_set(error, ERROR_INVALID_ARGUMENT,
			              "the frame has the key %s twice", text_quote(keys[i]).chars);
	free((void *)keys);
	return r;
}

static int refuse_size(const struct outline *outline, uint64_t n_bytes, const struct ring *ring,
                       struct error *error)
{
	const tcopy_frame_tensor *first = outline->tensors;
	struct text what = { "" };

	text_append(&what, "%s%s", dtype_name((enum dtype)first->dtype),
	            text_list(first->shape, (size_t)first->rank).chars);
	if (outline->n_tensors > 1)
		text_append(&what, " and %zu more", outline->n_tensors - 1);
	return error_set(error, ERROR_INVALID_ARGUMENT,
	                 "a frame of %s has %" PRIu64 " bytes, and slot_bytes is %" PRIu64,
	                 what.chars, n_bytes, ring->settings.slot_bytes);
}

int outline_check(struct outline *outline, const struct ring *ring, struct error *error)
{
	uint64_t room = ring_room_for_shapes(&ring->settings);
	uint64_t n_bytes = 0, n_padded_bytes = 0, n_row_bytes = 0;

	if (outline->n_tag_bytes > RING_MAX_TAG_BYTES)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the tag has %zu bytes, and the limit is %d", outline->n_tag_bytes,
		                 RING_MAX_TAG_BYTES);
	for (size_t i = 0; i < outline->n_tensors; i++) {
		const tcopy_frame_tensor *tensor = &outline->tensors[i];
		uint64_t n_own_bytes;

		if (check_tensor(tensor, outline->n_tensors == 1, &n_own_bytes, error) < 0)
			return -1;
		n_bytes = MIN(n_bytes + n_own_bytes, INT64_MAX);
		n_padded_bytes = align_up(n_padded_bytes, TENSOR_ALIGNMENT) + n_own_bytes;
		n_row_bytes += row_bytes((size_t)tensor->rank, key_bytes(tensor));
	}
	if (n_bytes > ring->settings.slot_bytes)
		return refuse_size(outline, n_bytes, ring, error);
	if (n_row_bytes > room)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the keys and shapes of %zu tensors take %" PRIu64
		                 " bytes, and a slot of %" PRIu64 " has room for %" PRIu64,
		                 outline->n_tensors, n_row_bytes, ring->settings.slot_bytes, room);

	outline->is_tight = n_padded_bytes > ring->settings.slot_bytes;
	return outline->n_tensors > 1 ? check_keys_differ(outline, error) : 0;
}

static bool are_alike(const tcopy_frame_tensor *a, const tcopy_frame_tensor *b)
{
	if (a->dtype != b->dtype || a->rank != b->rank)
		return false;
	for (int i = 0; i < a->rank; i++)
		if (a->shape[i] != b->shape[i])
			return false;
	return a->key && b->key ? strcmp(a->key, b->key) == 0 : a->key == b->key;
}

static bool says_the_same(const struct description *description, const struct outline *outline)
{
	if (description->n_bytes == 0 || description->n_tensors != outline->n_tensors ||
	    description->n_tag_bytes != outline->n_tag_bytes)
		return false;
	for (size_t i = 0; i < outline->n_tensors; i++)
		if (!are_alike(&description->tensors[i], &outline->tensors[i]))
			return false;
	return outline->n_tag_bytes == 0 ||
	       memcmp(description->tag, outline->tag, outline->n_tag_bytes) == 0;
}

/*
 * With no padding, the widest elements go first, and so all are aligned. @offsets has where the
 * next tensor goes, for each size of element. With padding there is only the first.
 */
static void find_tight_offsets(const struct outline *outline,
                               uint64_t offsets[LARGEST_ELEMENT_BYTES + 1])
{
	for (size_t i = 0; i < outline->n_tensors; i++) {
		const tcopy_frame_tensor *tensor = &outline->tensors[i];

		for (int64_t size = dtype_size((enum dtype)tensor->dtype) / 2; size > 0; size /= 2)
			offsets[size] += frame_tensor_bytes(tensor);
	}
}

static uint8_t *write_row(uint8_t *place, const tcopy_frame_tensor *tensor, uint64_t offset)
{
	struct row *row = (struct row *)place;

	*row = (struct row){ offset, (uint16_t)tensor->dtype, (uint16_t)tensor->rank,
		             (uint32_t)key_bytes(tensor) };
	for (int i = 0; i < tensor->rank; i++)
		row->shape[i] = tensor->shape[i];
	if (tensor->key)
		memcpy(row->shape + tensor->rank, tensor->key, key_bytes(tensor));
	return place + row_bytes((size_t)tensor->rank, key_bytes(tensor));
}

static void write_outline(const struct outline *outline, const struct ring *ring, unsigned slot)
{
	struct head *head = (struct head *)(ring->descriptions + slot * ring->description_bytes);
	uint64_t offsets[LARGEST_ELEMENT_BYTES + 1] = { 0 };
	uint8_t *next = (uint8_t *)(head + 1);

	if (outline->is_tight)
		find_tight_offsets(outline, offsets);
	for (size_t i = 0; i < outline->n_tensors; i++) {
		const tcopy_frame_tensor *tensor = &outline->tensors[i];
		uint64_t *offset =
			&offsets[outline->is_tight ? dtype_size((enum dtype)tensor->dtype) : 0];

		*offset = align_up(*offset, outline->is_tight ? 1 : TENSOR_ALIGNMENT);
		next = write_row(next, tensor, *offset);
		*offset += frame_tensor_bytes(tensor);
	}
	*head = (struct head){ (uint32_t)(next - (uint8_t *)(head + 1)),
		               (uint32_t)outline->n_tag_bytes };
	if (outline->n_tag_bytes > 0)
		memcpy(next, outline->tag, outline->n_tag_bytes);
}

int description_write(struct description *description, const struct outline *outline,
                      const struct ring *ring, unsigned slot, uintptr_t elements,
                      struct error *error)
{
	if (says_the_same(description, outline))
		return 0;

	write_outline(outline, ring, slot);
	return description_read(description, ring, slot, elements, error);
}

static int refuse_damage(struct error *error)
{
	return error_set(error, ERROR_INVALID_ARGUMENT, "its writer has damaged its description");
}

static int add_tensor(struct description *description, const tcopy_frame_tensor *tensor,
                      struct error *error)
{
	if (description->n_tensors == description->tensors_capacity) {
		size_t capacity = 2 * description->tensors_capacity + 1;
		void *tensors = reallocarray(description->tensors, capacity, sizeof(*tensor));

		if (!tensors)
			return error_no_memory(error);
		description->tensors = tensors;
		description->tensors_capacity = capacity;
	}
	description->tensors[description->n_tensors++] = *tensor;
	return 0;
}

/* Moves @next past the row. */
static int read_row(struct description *description, const uint8_t **next, const uint8_t *end,
                    const struct ring *ring, uintptr_t elements, struct error *error)
{
	const struct row *row = (const struct row *)*next;
	uint64_t slot_bytes = ring->settings.slot_bytes;
	tcopy_frame_tensor tensor;
	uint64_t n_bytes;

	if ((size_t)(end - *next) < sizeof(*row) ||
	    (size_t)(end - *next) < row_bytes(row->rank, row->n_key_bytes))
		return refuse_damage(error);

	*next += row_bytes(row->rank, row->n_key_bytes);
	tensor = (tcopy_frame_tensor){ row->n_key_bytes ? (const char *)(row->shape + row->rank)
		                                        : NULL,
		                       row->dtype, row->rank, row->shape,
		                       (void *)(elements + row->offset) };
	if ((tensor.key && tensor.key[row->n_key_bytes - 1] != '\0') ||
	    check_tensor(&tensor, description->n_tensors == 0 && *next == end, &n_bytes, error) < 0)
		return refuse_damage(error);
	if (row->offset > slot_bytes || n_bytes > slot_bytes - row->offset ||
	    row->offset % (uint64_t)dtype_size(row->dtype) != 0)
		return refuse_damage(error);

	description->n_element_bytes += n_bytes;
	description->end = MAX(description->end, row->offset + n_bytes);
	return add_tensor(description, &tensor, error);
}

static int copy_bytes(struct description *description, const uint8_t *shared, size_t n_bytes,
                      struct error *error)
{
	if (n_bytes > description->capacity) {
		free(description->bytes);
		description->bytes = malloc(n_bytes);
		description->capacity = description->bytes ? n_bytes : 0;
	}
	if (!description->bytes)
		return error_no_memory(error);
	memcpy(description->bytes, shared, n_bytes);
	return 0;
}

int description_read(struct description *description, const struct ring *ring, unsigned slot,
                     uintptr_t elements, struct error *error)
{
	const uint8_t *shared = ring->descriptions + slot * ring->description_bytes;
	const uint8_t *next, *end;
	struct head head;
	size_t n_bytes;

	if (description->n_bytes > 0 &&
	    memcmp(description->bytes, shared, description->n_bytes) == 0)
		return 0;

	description->n_bytes = description->n_tensors = 0;
	description->n_element_bytes = description->end = 0;
	head = *(const volatile struct head *)shared;
	if (head.n_row_bytes > ring_room_for_shapes(&ring->settings) ||
	    head.n_tag_bytes > RING_MAX_TAG_BYTES)
		return refuse_damage(error);
	n_bytes = sizeof(head) + head.n_row_bytes + head.n_tag_bytes;
	if (copy_bytes(description, shared, n_bytes, error) < 0)
		return -1;

	next = description->bytes + sizeof(head);
	for (end = next + head.n_row_bytes; next < end;)
		if (read_row(description, &next, end, ring, elements, error) < 0)
			return -1;
	description->tag = end;
	description->n_tag_bytes = head.n_tag_bytes;
	description->n_bytes = n_bytes;
	return 0;
}

void description_deinit(struct description *description)
{
	free(description->bytes);
	free(description->tensors);
}
