#include "daemon/persist/catalogue.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "proto/arena.h"

#define MAGIC "tcopycat"
#define HEADER_BYTES 4096
#define BUFFER_BYTES (2 * CATALOGUE_MAX_ITEM_BYTES)
#define SLACK_BYTES (256 * KIB)
/* What one compaction moves: more than the largest record, so it keeps up. */
#define MOVED_BYTES (2 * MIB)
#define WAY_OUT \
	"It is left as it is. Stopping the service or the supervisor discards it, and all names"

struct record_header {
	uint64_t n_bytes;
	uint64_t is_live;
};

static int write_at(const struct catalogue *catalogue, const void *bytes, size_t n_bytes,
                    uint64_t offset, struct error *error)
{
	ssize_t n_written = pwrite(catalogue->fd, bytes, n_bytes, (off_t)offset);

	if (n_written != (ssize_t)n_bytes)
		return error_errno(error, n_written < 0 ? errno : ENOMEM,
		                   "cannot write the catalogue");
	return 0;
}

/* Over bytes that exist, a write needs no memory. */
static void overwrite(const struct catalogue *catalogue, const void *bytes, size_t n_bytes,
                      uint64_t offset)
{
	struct error ignored;

	write_at(catalogue, bytes, n_bytes, offset, &ignored);
}

/* The header is within one page, so a kill comes before all of it or after. */
static void write_header(const struct catalogue *catalogue)
{
	const struct catalogue_header *header = &catalogue->header;

	overwrite(catalogue, header, sizeof(*header), 0);
	if (header->superseded >= header->start)
		overwrite(catalogue, &(uint64_t){ false }, sizeof(uint64_t),
		          header->superseded + offsetof(struct record_header, is_live));
}

static int create(struct catalogue *catalogue, uint64_t highest_version, struct error *error)
{
	catalogue->header = (struct catalogue_header){ .format = CATALOGUE_FORMAT,
		                                       .start = HEADER_BYTES,
		                                       .end = HEADER_BYTES,
		                                       .highest_deleted_version = highest_version };
	memcpy(catalogue->header.magic, MAGIC, sizeof(catalogue->header.magic));
	catalogue->fd = memfd_create("tcopy-catalogue", MFD_CLOEXEC);
	if (catalogue->fd < 0 || ftruncate(catalogue->fd, HEADER_BYTES) < 0)
		return error_errno(error, errno, "cannot make the catalogue");
	return write_at(catalogue, &catalogue->header, sizeof(catalogue->header), 0, error);
}

static int damaged(const char *where, struct error *error)
{
	return error_set(error, ERROR_INVALID_ARGUMENT, "the catalogue is damaged in %s. " WAY_OUT,
	                 where);
}

static int read_header(struct catalogue *catalogue, struct error *error)
{
	struct catalogue_header *header = &catalogue->header;
	struct stat status;

	if (fstat(catalogue->fd, &status) < 0 ||
	    pread(catalogue->fd, header, sizeof(*header), 0) < 0)
		return error_errno(error, errno, "cannot read the catalogue");
	if (memcmp(header->magic, MAGIC, sizeof(header->magic)) != 0 || header->format == 0)
		return damaged("its first bytes", error);
	if (header->format > CATALOGUE_FORMAT)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "the catalogue has format %" PRIu64
		                 ", from a newer release, and tcopyd %s reads up to %d: start that "
		                 "release again. " WAY_OUT,
		                 header->format, PACKAGE_VERSION, CATALOGUE_FORMAT);
	if (header->start < HEADER_BYTES || header->start > header->end ||
	    header->end > (uint64_t)status.st_size ||
	    header->superseded > header->end - sizeof(struct record_header) ||
	    header->highest_deleted_version > INT64_MAX)
		return damaged("its header", error);
	return 0;
}

int catalogue_init(struct catalogue *catalogue, int fd, uint64_t highest_version,
                   struct error *error)
{
	*catalogue = (struct catalogue){ .fd = fd, .buffer = malloc(BUFFER_BYTES) };
	if (!catalogue->buffer)
		return error_no_memory(error);
	return fd < 0 ? create(catalogue, highest_version, error) : read_header(catalogue, error);
}

void catalogue_deinit(struct catalogue *catalogue)
{
	if (catalogue->fd >= 0)
		close(catalogue->fd);
	free(catalogue->buffer);
}

void catalogue_begin(struct catalogue *catalogue)
{
	catalogue->tail = catalogue->header.end;
	catalogue->n_buffered = sizeof(struct record_header);
	memset(catalogue->buffer, 0, catalogue->n_buffered);
}

static int flush(struct catalogue *catalogue, struct error *error)
{
	if (write_at(catalogue, catalogue->buffer, catalogue->n_buffered, catalogue->tail, error) <
	    0)
		return -1;

	catalogue->tail += catalogue->n_buffered;
	catalogue->n_buffered = 0;
	return 0;
}

int catalogue_add(struct catalogue *catalogue, const Tcopy__Catalogue__Item *item,
                  struct error *error)
{
	uint8_t *place = catalogue->buffer + catalogue->n_buffered;
	uint32_t n_bytes = (uint32_t)protobuf_c_message_pack(&item->base, place + sizeof(n_bytes));

	memcpy(place, &n_bytes, sizeof(n_bytes));
	catalogue->n_buffered += sizeof(n_bytes) + n_bytes;
	return catalogue->n_buffered + sizeof(n_bytes) + CATALOGUE_MAX_ITEM_BYTES > BUFFER_BYTES
	               ? flush(catalogue, error)
	               : 0;
}

static void add_extent(struct catalogue *catalogue, struct extent *extent, uint64_t offset,
                       uint64_t n_bytes)
{
	*extent = (struct extent){ .offset = offset, .n_bytes = n_bytes };
	DL_APPEND(catalogue->extents, extent);
	catalogue->n_live_bytes += n_bytes;
}

static void remove_extent(struct catalogue *catalogue, struct extent *extent)
{
	catalogue->header.superseded = extent->offset;
	DL_DELETE(catalogue->extents, extent);
	catalogue->n_live_bytes -= extent->n_bytes;
}

int catalogue_commit(struct catalogue *catalogue, struct extent *extent, struct extent *old,
                     struct error *error)
{
	uint64_t offset = catalogue->header.end;
	struct record_header header = { catalogue->tail + catalogue->n_buffered - offset, true };

	if (flush(catalogue, error) < 0)
		return -1;

	overwrite(catalogue, &header, sizeof(header), offset);
	if (old)
		remove_extent(catalogue, old);
	add_extent(catalogue, extent, offset, header.n_bytes);
	catalogue->header.end = catalogue->tail;
	catalogue->header.format = CATALOGUE_FORMAT;
	write_header(catalogue);
	return 0;
}

void catalogue_erase(struct catalogue *catalogue, struct extent *extent, uint64_t version)
{
	catalogue->header.highest_deleted_version = MAX(catalogue->header.highest_deleted_version,
	                                                version);
	remove_extent(catalogue, extent);
	write_header(catalogue);
}

static bool move_to_end(struct catalogue *catalogue, struct extent *extent)
{
	struct error ignored;

	catalogue->tail = catalogue->header.end;
	for (uint64_t done = 0; done < extent->n_bytes; done += BUFFER_BYTES) {
		catalogue->n_buffered = MIN(extent->n_bytes - done, BUFFER_BYTES);
		if (pread(catalogue->fd, catalogue->buffer, catalogue->n_buffered,
		          (off_t)(extent->offset + done)) != (ssize_t)catalogue->n_buffered ||
		    flush(catalogue, &ignored) < 0)
			return false;
	}
	return catalogue_commit(catalogue, extent, extent, &ignored) == 0;
}

static uint64_t first_live_offset(const struct catalogue *catalogue)
{
	return catalogue->extents ? catalogue->extents->offset : catalogue->header.end;
}

/* If there is no memory to move a record, the next call tries again. */
void catalogue_compact(struct catalogue *catalogue)
{
	struct catalogue_header *header = &catalogue->header;
	uint64_t hole = header->start & ~(uint64_t)(HEADER_BYTES - 1);
	uint64_t last_end = header->end + MOVED_BYTES;

	if (header->end - header->start <= 2 * catalogue->n_live_bytes + SLACK_BYTES)
		return;

	while (header->end - first_live_offset(catalogue) >
	               2 * catalogue->n_live_bytes + SLACK_BYTES / 2 &&
	       header->end < last_end && move_to_end(catalogue, catalogue->extents))
		;
	header->start = first_live_offset(catalogue);
	write_header(catalogue);
	fallocate(catalogue->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)hole,
	          (off_t)(header->start - hole));
}

static bool read_record_header(const uint8_t *next, const uint8_t *end,
                               struct record_header *header)
{
	if ((size_t)(end - next) < sizeof(*header))
		return false;
	memcpy(header, next, sizeof(*header));
	return header->n_bytes >= sizeof(*header) && header->n_bytes <= (uint64_t)(end - next);
}

int catalogue_replay(struct catalogue *catalogue,
                     int (*visit)(void *context, struct record_reader *reader, struct error *error),
                     void *context, struct error *error)
{
	uint64_t origin = catalogue->header.start & ~(uint64_t)(sysconf(_SC_PAGESIZE) - 1);
	size_t n_mapped = catalogue->header.end - origin;
	uint8_t *mapped = mmap(NULL, n_mapped + 1, PROT_READ, MAP_SHARED, catalogue->fd,
	                       (off_t)origin);
	/* Anywhere but at a record's start, marking the superseded one dead would spoil another. */
	bool may_erase = catalogue->header.superseded < catalogue->header.start;
	const uint8_t *first, *next, *end;
	struct record_header header;
	int r = 0;

	if (mapped == MAP_FAILED)
		return error_errno(error, errno, "cannot read the catalogue");

	first = mapped + (catalogue->header.start - origin);
	end = mapped + n_mapped;
	for (next = first; read_record_header(next, end, &header); next += header.n_bytes)
		may_erase |= origin + (uint64_t)(next - mapped) == catalogue->header.superseded;
	if (next != end)
		r = damaged("a record's size", error);
	else if (!may_erase)
		r = damaged("its header", error);
	else
		write_header(catalogue);

	for (next = first; r == 0 && read_record_header(next, end, &header);
	     next += header.n_bytes) {
		struct record_reader reader = { { .offset = origin + (uint64_t)(next - mapped),
			                          .n_bytes = header.n_bytes },
			                        next + sizeof(header),
			                        next + header.n_bytes };

		if (header.is_live)
			r = visit(context, &reader, error);
	}
	munmap(mapped, n_mapped + 1);
	return r;
}

void catalogue_keep(struct catalogue *catalogue, struct extent *extent,
                    const struct record_reader *reader)
{
	add_extent(catalogue, extent, reader->extent.offset, reader->extent.n_bytes);
}

int record_reader_next(struct record_reader *reader, struct arena *arena,
                       const Tcopy__Catalogue__Item **itemp, struct error *error)
{
	size_t n_left = (size_t)(reader->end - reader->next);
	uint32_t n_bytes = 0;

	if (n_left == 0)
		return 0;
	memcpy(&n_bytes, reader->next, MIN(n_left, sizeof(n_bytes)));
	if (n_bytes > CATALOGUE_MAX_ITEM_BYTES || sizeof(n_bytes) + n_bytes > n_left)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "an item of its record is too long");

	*itemp = arena_decode(arena, &tcopy__catalogue__item__descriptor,
	                      reader->next + sizeof(n_bytes), n_bytes, error);
	reader->next += sizeof(n_bytes) + n_bytes;
	return *itemp ? 1 : -1;
}
