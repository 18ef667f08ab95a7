#include "client/transfer/cuts.h"

#include <stdlib.h>

/* Below this, a message of its own costs a run more than a copy does. */
#define LONG_RUN_BYTES MIB

static const struct stretch *stretch_at(const struct cuts *cuts, size_t index)
{
	return (const struct stretch *)cuts->stretches.bytes + index;
}

static int append(struct growing_bytes *list, const void *item, size_t n_bytes, struct error *error)
{
	if (growing_bytes_reserve(list, n_bytes, error) < 0)
		return -1;

	memcpy(list->bytes + list->n_bytes, item, n_bytes);
	list->n_bytes += n_bytes;
	return 0;
}

/* It joins the last piece if that then has at most @most_bytes. */
static int add_stretch(struct cuts *cuts, struct stretch stretch, uint64_t most_bytes,
                       struct error *error)
{
	struct cut piece = { cuts->stretches.n_bytes / sizeof(stretch), 1, stretch.n_bytes };
	size_t count = cuts_count(cuts);
	struct cut *last = count > 0 ? (struct cut *)cuts->pieces.bytes + count - 1 : NULL;

	if (append(&cuts->stretches, &stretch, sizeof(stretch), error) < 0)
		return -1;
	if (!last || last->n_bytes + stretch.n_bytes > most_bytes)
		return append(&cuts->pieces, &piece, sizeof(piece), error);

	last->count++;
	last->n_bytes += stretch.n_bytes;
	return 0;
}

static int add_run(struct cuts *cuts, size_t part, uint64_t n_bytes, struct error *error)
{
	/* Pieces of one size keep the link busy: a short one would end before the next is ready. */
	uint64_t n_pieces = 1 + (n_bytes - 1) / cuts->max_piece_bytes;
	uint64_t each = align_up(1 + (n_bytes - 1) / n_pieces, PART_ALIGNMENT);

	if (n_bytes < LONG_RUN_BYTES)
		return add_stretch(cuts, (struct stretch){ part, 0, n_bytes }, CUTS_GATHERED_BYTES,
		                   error);

	for (uint64_t at = 0; at < n_bytes; at += each) {
		struct stretch stretch = { part, at, MIN(n_bytes - at, each) };

		if (add_stretch(cuts, stretch, 0, error) < 0)
			return -1;
	}
	return 0;
}

static int add_runs(struct cuts *cuts, const struct parts *parts, const uint8_t *marks,
                    bool are_long, struct error *error)
{
	for (size_t first = 0; first < parts->count; first++) {
		const struct part *start = &parts->items[first], *last = start;
		uint64_t n_bytes;

		if (marks[first] != MARK_START)
			continue;
		for (size_t i = first + 1; i < parts->count && marks[i] == MARK_FOLLOW; i++)
			last = &parts->items[i];
		n_bytes = last->offset + last->n_bytes - start->offset;
		if ((n_bytes >= LONG_RUN_BYTES) == are_long &&
		    add_run(cuts, first, n_bytes, error) < 0)
			return -1;
	}
	return 0;
}

static bool is_possible(const struct parts *parts, const uint8_t *marks, size_t i)
{
	if (marks[i] > MARK_START || parts->items[i].n_bytes == 0)
		return false;
	return marks[i] == MARK_START || (i > 0 && marks[i - 1] != MARK_SKIP &&
	                                  part_follows(&parts->items[i], &parts->items[i - 1]));
}

int cuts_init(struct cuts *cuts, struct parts *parts, const uint8_t *marks, struct error *error)
{
	for (size_t i = 0; i < parts->count; i++) {
		if (marks[i] == MARK_SKIP)
			continue;
		if (!is_possible(parts, marks, i))
			return error_set(error, ERROR_INVALID_ARGUMENT,
			                 "the mark %u does not suit part %zu", marks[i], i);
		if (parts_map(parts, &parts->items[i], error) < 0)
			return -1;
	}
	return add_runs(cuts, parts, marks, false, error) < 0
	               ? -1
	               : add_runs(cuts, parts, marks, true, error);
}

void cuts_deinit(struct cuts *cuts)
{
	free(cuts->stretches.bytes);
	free(cuts->pieces.bytes);
	*cuts = (struct cuts){ 0 };
}

static struct rows rows_of(const struct parts *parts, const struct stretch *stretch)
{
	const struct part *part = &parts->items[stretch->part];

	return (struct rows){ part->device, part->address + stretch->offset, 0 };
}

void *cuts_locate(const struct cuts *cuts, const struct parts *parts, size_t index,
                  const struct device *device)
{
	const struct cut *piece = cuts_at(cuts, index);
	struct rows rows = rows_of(parts, stretch_at(cuts, piece->first));

	return piece->count == 1 && rows.device == device ? (void *)rows.address : NULL;
}

int cuts_stage(const struct cuts *cuts, const struct parts *parts, size_t index, struct rows buffer,
               bool into_buffer, struct error *error)
{
	const struct cut *piece = cuts_at(cuts, index);

	for (size_t i = 0; i < piece->count; i++) {
		const struct stretch *stretch = stretch_at(cuts, piece->first + i);
		struct rows own = rows_of(parts, stretch);

		if (rows_copy(into_buffer ? buffer : own, into_buffer ? own : buffer, 1,
		              (int64_t)stretch->n_bytes, error) < 0)
			return -1;
		buffer.address += stretch->n_bytes;
	}
	return 0;
}
