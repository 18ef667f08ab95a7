/*
 * How the wanted parts are cut into pieces, each of which is one message. It follows from the
 * parts' sizes and marks alone, so every machine finds the same.
 *
 * A run is parts that lie side by side on every machine, with the padding between them. A long run
 * is cut into pieces that travel from where they lie. Short ones are gathered.
 */
#pragma once

#include "client/transfer/parts.h"
#include "src/manifest/draft.h"

/* The most in a piece of several runs. */
#define CUTS_GATHERED_BYTES (8 * MIB)

/* Marks are combined by their maximum. */
enum mark {
	MARK_SKIP,
	MARK_FOLLOW, /* it is wanted, and continues the run of the part before it */
	MARK_START,
};

/* Bytes of a run. They count from the start of a part, and may go past its end. */
struct stretch {
	size_t part;
	uint64_t offset, n_bytes;
};

struct cut {
	size_t first, count; /* of the stretches */
	uint64_t n_bytes;
};

/* Set the first field, to at least CUTS_GATHERED_BYTES, and zero the rest. */
struct cuts {
	uint64_t max_piece_bytes; /* a multiple of PART_ALIGNMENT */
	struct growing_bytes stretches, pieces;
};

/* Refuses marks that join what does not lie side by side here. Maps the wanted parts. */
int cuts_init(struct cuts *cuts, struct parts *parts, const uint8_t *marks, struct error *error);
void cuts_deinit(struct cuts *cuts);

static inline size_t cuts_count(const struct cuts *cuts)
{
	return cuts->pieces.n_bytes / sizeof(struct cut);
}

static inline const struct cut *cuts_at(const struct cuts *cuts, size_t index)
{
	return (const struct cut *)cuts->pieces.bytes + index;
}

/* Where a piece lies, or NULL unless that is in one run on @device. */
void *cuts_locate(const struct cuts *cuts, const struct parts *parts, size_t index,
                  const struct device *device);

/* Copies a piece out of the parts into @buffer, or else the other way. */
int cuts_stage(const struct cuts *cuts, const struct parts *parts, size_t index, struct rows buffer,
               bool into_buffer, struct error *error);
