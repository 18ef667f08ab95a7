#include "client/formats/fill.h"

#include <sys/mman.h>

#include "client/lib/api.h"
#include "client/lib/client.h"
#include "client/lib/copy_request.h"
#include "src/base/thread.h"
#include "src/base/thread_pool.h"

#define MIN_READERS 2
#define MAX_READERS 8
#define JOB_BYTES (4 * MIB)
/* As storages are, so that the daemon can fill neighbours with one transfer. */
#define PART_ALIGNMENT 256

/* Where the next part begins. */
struct cursor {
	size_t place; /* in the order */
	int64_t offset;
};

/* Some bytes of one tensor. */
struct part {
	const struct stored_tensor *stored;
	tcopy_tensor tensor;
	int64_t offset, n_bytes;
};

/* The parts from a cursor on that one staging tensor and one request can hold. */
struct job {
	struct cursor cursor;
	int64_t n_staged_bytes;
	size_t n_parts;
};

struct crew {
	const struct fill *fill;
	int64_t staging_bytes; /* of each reader */

	pthread_mutex_t lock; /* for the rest */
	struct cursor next;
	bool has_failed;
	struct error *error;
};

struct reader {
	struct crew *crew;
	tcopy_tensor staging;
	tcopy_mapping *mapping;
	struct copy_request request;
};

static bool is_staged(const struct fill *fill, const struct stored_tensor *stored)
{
	return !fill->to_host || stored->cast_to != stored->layout.dtype;
}

static bool job_next(struct job *job, const struct fill *fill, struct part *part)
{
	struct cursor *cursor = &job->cursor;
	size_t index;

	if (cursor->place == fill->n_ordered || job->n_staged_bytes == JOB_BYTES ||
	    job->n_parts == WIRE_BATCH_ENTRIES)
		return false;

	index = fill->order[cursor->place];
	part->stored = &fill->checkpoint->contents.tensors[index];
	part->tensor = fill->entries[index].tensor;
	part->offset = cursor->offset;
	part->n_bytes = MIN(part->stored->n_bytes - cursor->offset,
	                    JOB_BYTES - job->n_staged_bytes);

	job->n_parts++;
	job->n_staged_bytes += (int64_t)align_up(part->n_bytes, PART_ALIGNMENT);
	cursor->offset += part->n_bytes;
	if (cursor->offset == part->stored->n_bytes)
		*cursor = (struct cursor){ cursor->place + 1, 0 };
	return true;
}

static bool take_job(struct crew *crew, struct job *job)
{
	struct part part;
	struct job rest;
	bool taken;

	pthread_mutex_lock(&crew->lock);
	rest = *job = (struct job){ .cursor = crew->next };
	while (job_next(&rest, crew->fill, &part))
		continue;
	crew->next = rest.cursor;
	taken = rest.n_parts > 0 && !crew->has_failed;
	pthread_mutex_unlock(&crew->lock);
	return taken;
}

/*
 * The pages stay in their segment, but leave this process's resident set, which would otherwise
 * grow to the model's size. Small parts leave that to the one that completes a granule.
 */
static void forget_pages(const char *bytes, int64_t n_bytes)
{
	uintptr_t begin = (uintptr_t)bytes & ~(uintptr_t)(MEMORY_MIN_GRANULARITY - 1);
	uintptr_t end = align_up((uintptr_t)bytes + n_bytes, PART_ALIGNMENT);

	if (end - begin >= MEMORY_MIN_GRANULARITY)
		madvise((void *)begin, end - begin, MADV_DONTNEED);
}

static int read_in_place(const struct fill *fill, const struct part *part, struct error *error)
{
	tcopy_mapping *mapping;
	char *bytes;
	int r;

	if (api_check(tcopy_map(fill->client, part->tensor, &mapping), error) < 0)
		return -1;

	bytes = (char *)tcopy_mapping_data(mapping) + part->offset;
	r = checkpoint_read(fill->checkpoint, part->stored, part->offset, bytes, part->n_bytes,
	                    error);
	forget_pages(bytes, part->n_bytes);
	tcopy_unmap(mapping);
	return r;
}

static int start_staging(struct reader *reader, struct error *error)
{
	const struct fill *fill = reader->crew->fill;
	const int64_t *shape = &reader->crew->staging_bytes;
	tcopy_create_options options = { .size = sizeof(options),
		                         .uninitialised = true,
		                         .pinned = !fill->to_host };
	tcopy_status status = tcopy_create(fill->client, TCOPY_UINT8, 1, shape, &options,
	                                   &reader->staging);

	/* Pinning only saves the daemon a copy, and some drivers refuse it. */
	if (status != TCOPY_OK && options.pinned) {
		options.pinned = false;
		status = tcopy_create(fill->client, TCOPY_UINT8, 1, shape, &options,
		                      &reader->staging);
	}
	if (status == TCOPY_OK)
		status = tcopy_map(fill->client, reader->staging, &reader->mapping);
	return api_check(status, error) < 0 ? error_prefix(error, "no memory for staging") : 0;
}

/* Reads the part to @position in the staging tensor, and adds its copy to the request. */
static int stage(struct reader *reader, const struct part *part, int64_t position,
                 struct error *error)
{
	const struct fill *fill = reader->crew->fill;
	enum dtype from = part->stored->layout.dtype;
	enum dtype to = part->stored->cast_to;
	struct plan plan = {
		.rank = 1,
		.shape = { part->n_bytes / dtype_size(from) },
		.dst = { .address = part->offset / dtype_size(from) * dtype_size(to),
		         .dtype = to,
		         .strides = { dtype_size(to) } },
		.src = { .address = position, .dtype = from, .strides = { dtype_size(from) } },
	};

	if ((!reader->mapping && start_staging(reader, error) < 0) ||
	    checkpoint_read(fill->checkpoint, part->stored, part->offset,
	                    (char *)tcopy_mapping_data(reader->mapping) + position, part->n_bytes,
	                    error) < 0)
		return -1;
	return copy_request_add(&reader->request, part->tensor.id, reader->staging.id, &plan,
	                        error);
}

static int copy_staged(struct reader *reader, struct error *error)
{
	struct link *link = &reader->crew->fill->client->link;
	struct exchange exchange = { 0 };

	return link_finish(link, &exchange,
	                   copy_request_send(&reader->request, link, &exchange, error), error);
}

static int run_job(struct reader *reader, struct job *job, struct error *error)
{
	const struct fill *fill = reader->crew->fill;
	int64_t n_bytes = 0, position = 0;
	struct part part;

	while (job_next(job, fill, &part)) {
		bool staged = is_staged(fill, part.stored);

		if (part.n_bytes == 0)
			continue;
		if ((staged ? stage(reader, &part, position, error)
		            : read_in_place(fill, &part, error)) < 0)
			return error_prefix(error, "tensor %s", text_quote(part.stored->key).chars);
		if (staged)
			position += (int64_t)align_up(part.n_bytes, PART_ALIGNMENT);
		n_bytes += part.n_bytes;
	}
	if (reader->request.n_pairs > 0 && copy_staged(reader, error) < 0)
		return -1;
	return meter_add(fill->meter, n_bytes, error);
}

static void reader_main(void *context, int64_t index UNUSED)
{
	struct crew *crew = context;
	struct patience patience = meter_patience(crew->fill->meter);
	struct reader reader = { .crew = crew };
	struct error error;
	struct job job;
	int r = 0;

	patience_push(&patience);
	while (r == 0 && take_job(crew, &job))
		r = run_job(&reader, &job, &error);

	pthread_mutex_lock(&crew->lock);
	if (r < 0 && !crew->has_failed) {
		crew->has_failed = true;
		*crew->error = error;
	}
	pthread_mutex_unlock(&crew->lock);

	copy_request_deinit(&reader.request);
	tcopy_unmap(reader.mapping);
	if (reader.staging.id != 0)
		tcopy_delete(crew->fill->client, reader.staging);
	patience_pop();
}

int fill_run(const struct fill *fill, struct error *error)
{
	struct crew crew = { .fill = fill, .lock = PTHREAD_MUTEX_INITIALIZER, .error = error };
	unsigned n_readers = MIN(MAX(thread_count_processors(), MIN_READERS), MAX_READERS);
	struct thread_pool *pool;
	int64_t n_bytes = 0;

	for (size_t i = 0; i < fill->n_ordered; i++) {
		const struct stored_tensor *stored =
			&fill->checkpoint->contents.tensors[fill->order[i]];
		int64_t n_padded = (int64_t)align_up(stored->n_bytes, PART_ALIGNMENT);

		n_bytes += n_padded;
		if (is_staged(fill, stored))
			crew.staging_bytes = MIN(crew.staging_bytes + n_padded, JOB_BYTES);
	}
	if (thread_pool_new(n_readers, &pool, error) < 0)
		return -1;

	thread_pool_run(pool, MIN(n_readers, divide_up(n_bytes, JOB_BYTES)), reader_main, &crew);
	thread_pool_free(pool);
	return crew.has_failed ? -1 : 0;
}
