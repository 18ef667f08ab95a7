/*
 * The log of records, in the format that proto/catalogue.proto gives. It is whole at every moment,
 * and at most about twice the size of its live records.
 */
#pragma once

#include <stdbool.h>

#include "proto/catalogue.pb-c.h"
#include "src/base/error.h"

#define CATALOGUE_FORMAT 2
#define CATALOGUE_MAX_ITEM_BYTES (64 * KIB)

#define SET_ITEM(item, KIND, field, message) \
	((item)->kind_case = TCOPY__CATALOGUE__ITEM__KIND_##KIND, (item)->field = (message))

/* Where a live record is. The catalogue moves it about. */
struct extent {
	uint64_t offset, n_bytes;
	struct extent *prev, *next;
};

struct catalogue_header {
	char magic[8];
	uint64_t format;
	uint64_t start, end;
	uint64_t superseded;
	uint64_t highest_deleted_version;
};

struct catalogue {
	int fd;
	struct catalogue_header header;
	struct extent *extents; /* in the order of their offsets */
	uint64_t n_live_bytes;

	/* The record that is being written. */
	uint64_t tail;
	uint8_t *buffer;
	size_t n_buffered;
};

/*
 * Takes @fd, or with -1 makes an empty catalogue whose names start above @highest_version. It needs
 * catalogue_deinit() even if this fails.
 */
int catalogue_init(struct catalogue *catalogue, int fd, uint64_t highest_version,
                   struct error *error);
void catalogue_deinit(struct catalogue *catalogue);

/* A record takes effect with its commit, and then replaces @old, which may be NULL. */
void catalogue_begin(struct catalogue *catalogue);
int catalogue_add(struct catalogue *catalogue, const Tcopy__Catalogue__Item *item,
                  struct error *error);
int catalogue_commit(struct catalogue *catalogue, struct extent *extent, struct extent *old,
                     struct error *error);

/* It takes no memory, and so cannot fail. */
void catalogue_erase(struct catalogue *catalogue, struct extent *extent, uint64_t version);
/* Frees the space of dead records, or a few MiB of it. */
void catalogue_compact(struct catalogue *catalogue);

/* The items of one record. */
struct record_reader {
	struct extent extent;
	const uint8_t *next, *end;
};

/*
 * Calls @visit with each live record. The last replay passes each to catalogue_keep(), and may
 * erase them.
 */
int catalogue_replay(struct catalogue *catalogue,
                     int (*visit)(void *context, struct record_reader *reader, struct error *error),
                     void *context, struct error *error);
void catalogue_keep(struct catalogue *catalogue, struct extent *extent,
                    const struct record_reader *reader);

struct arena;

/* Returns 1 with an item that lives in @arena, or 0 at the end. */
int record_reader_next(struct record_reader *reader, struct arena *arena,
                       const Tcopy__Catalogue__Item **itemp, struct error *error);
