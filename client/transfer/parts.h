/*
 * The storages that one machine sends, compares or receives, as plain bytes. Each segment is mapped
 * once, when a part in it is first needed, however many lie there.
 */
#pragma once

#include "client/objects/bundle.h"

/* Storages that are made together lie this far apart, rounded up. */
#define PART_ALIGNMENT 256

struct part {
	uint64_t n_bytes;
	uint64_t segment, offset;
	tcopy_tensor tensor; /* on it; or 0, and then it is that of the bundle's entry */
	uint32_t entry;

	/* Set by parts_map(). */
	struct device *device;
	uintptr_t address;
};

/* A zeroed one needs no deinit. It borrows the bundle and the tensors. */
struct parts {
	tcopy_client *client;
	tcopy_bundle *bundle; /* or NULL */
	struct part *items;
	size_t count;
	struct table mapped;
};

/* All are zeroed. */
int parts_init(struct parts *parts, tcopy_client *client, tcopy_bundle *bundle, size_t count,
               struct error *error);
void parts_deinit(struct parts *parts);

/* The storage of a checked manifest's entry. */
struct part part_of_entry(const struct manifest *manifest, size_t entry);

/* For a part that has bytes. */
int parts_map(struct parts *parts, struct part *part, struct error *error);

/* Whether it starts where the other's padding ends. */
static inline bool part_follows(const struct part *part, const struct part *before)
{
	return part->segment == before->segment &&
	       part->offset == before->offset + align_up(before->n_bytes, PART_ALIGNMENT);
}

/* Bytes on any device: rows of a width, which start so many bytes apart. */
struct rows {
	struct device *device;
	uintptr_t address;
	int64_t pitch;
};

/* It is done on return. */
int rows_copy(struct rows dst, struct rows src, int64_t n_rows, int64_t row_bytes,
              struct error *error);
