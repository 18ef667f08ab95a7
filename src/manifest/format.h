/*
 * The bytes of a manifest, which describes one bundle. Numbers are in the machine's byte order.
 * The sections follow the header in the order of struct manifest_sections, each aligned to 8 bytes.
 *
 * Those up to the metadata hold no address and no id, and stay true wherever the bytes are. The
 * last two are the placement: where the bytes are now.
 *
 * An entry's record is its key, a NUL, and these as unsigned LEB128 numbers: the dtype, the flags
 * (1 conjugate, 2 negate, 4 writable), the rank, the offset, the shape and the strides.
 *
 * The index is a hash table of the keys, with linear probing. A key's SipHash-1-3, under the
 * header's hash key, is H. Its search starts at slot (H >> 32) * n_slots >> 32, and its slot holds
 * (H << 20) + its entry's number + 1, in 32 bits. An empty slot is 0.
 */
#pragma once

#include "src/base/hash.h"
#include "src/base/util.h"

#define MANIFEST_MAGIC "tcopyman"
#define MANIFEST_FORMAT 1 /* a new one needs a new format of the catalogue too */
#define MANIFEST_MAX_ENTRIES 1000000
#define MANIFEST_MAX_KEY_BYTES 1024
#define MANIFEST_MAX_METADATA_BYTES 100000000
/* A search that passes this many slots has failed. By chance, that does not happen. */
#define MANIFEST_MAX_PROBES 2048
#define MANIFEST_NUMBER_BITS 20
#define MANIFEST_WRITABLE 4U

struct manifest_header {
	char magic[8];
	uint32_t format;
	uint32_t n_entries, n_storages, n_segments;
	uint32_t record_bytes, metadata_bytes;
	struct hash_key hash_key;
};

/* Storages are numbered in the order of their first entries. */
struct manifest_row {
	uint32_t record; /* its offset among the records */
	uint32_t storage;
};

/* One with the id 0 has no memory, and serves storages of no bytes. */
struct manifest_segment {
	uint64_t id;
	uint64_t n_bytes;
	uint8_t device[16];
	uint32_t owner, group, mode;
	uint8_t sharing, pinned, borrowed;
	uint8_t is_written; /* a writable entry lies in it */
};

struct __attribute__((packed, aligned(4))) manifest_place {
	uint64_t storage_id;
	uint64_t offset;
	uint32_t segment; /* its number among the segments */
};

/* Where each section starts, in bytes. */
struct manifest_sections {
	size_t rows;          /* a manifest_row for each entry */
	size_t index;         /* uint32_t slots */
	size_t storage_bytes; /* a uint64_t for each storage */
	size_t records;
	size_t metadata; /* key, NUL, value, NUL, and so on */
	size_t segments; /* each a manifest_segment */
	size_t places;   /* a manifest_place for each storage */
	size_t end;
};

static inline size_t manifest_count_slots(const struct manifest_header *header)
{
	return (size_t)header->n_entries + header->n_entries / 2 + 1;
}

static inline struct manifest_sections manifest_lay_out(const struct manifest_header *header)
{
	struct manifest_sections at = { .rows = sizeof(*header) };

	at.index = at.rows + header->n_entries * sizeof(struct manifest_row);
	at.storage_bytes = align_up(at.index + manifest_count_slots(header) * sizeof(uint32_t), 8);
	at.records = at.storage_bytes + header->n_storages * sizeof(uint64_t);
	at.metadata = align_up(at.records + header->record_bytes, 8);
	at.segments = align_up(at.metadata + header->metadata_bytes, 8);
	at.places = at.segments + header->n_segments * sizeof(struct manifest_segment);
	at.end = at.places + header->n_storages * sizeof(struct manifest_place);
	return at;
}
