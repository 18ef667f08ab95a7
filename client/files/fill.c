#include "client/files/fill.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "client/api/api.h"
#include "client/copy/staging.h"
#include "client/link/client.h"
#include "src/base/thread.h"
#include "src/base/thread_pool.h"
#include "src/device/host/host.h"

#define MIN_READERS 2
#define MAX_READERS 8
#define JOB_BYTES (4 * MIB)
/* What a reader casts at a time. It stays in the core's cache, and takes no other thread. */
#define CAST_BYTES (128 * KIB)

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

/* The parts from a cursor on that one staging slot can hold. */
struct job {
	struct cursor cursor;
	int64_t n_staged_bytes;
	size_t n_parts;
};

/* What the reading threads share. */
struct readers {
	const struct fill *fill;
	unsigned n_slots;      /* in each reader's staging */
	int64_t staging_bytes; /* of each slot */
	int64_t n_bytes;       /* in all */

	pthread_mutex_t lock; /* for the rest */
	struct cursor next;
	bool has_failed;
	struct error *error;
};

struct reader {
	struct readers *readers;
	struct staging_tensor staging; /* made for its first part for a GPU */
	char *uncast;                  /* CAST_BYTES, made for its first cast on the host */
};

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
	job->n_staged_bytes += staging_room(part->n_bytes);
	cursor->offset += part->n_bytes;
	if (cursor->offset == part->stored->n_bytes)
		*cursor = (struct cursor){ cursor->place + 1, 0 };
	return true;
}

static bool take_job(struct readers *readers, struct job *job)
{
	struct part part;
	struct job rest;
	bool taken;

	pthread_mutex_lock(&readers->lock);
	rest = *job = (struct job){ .cursor = readers->next };
	while (job_next(&rest, readers->fill, &part))
		continue;
	readers->next = rest.cursor;
	taken = rest.n_parts > 0 && !readers->has_failed;
	pthread_mutex_unlock(&readers->lock);
	return taken;
}

/*
 * The pages stay in their segment, but leave this process's resident set, which would otherwise
 * grow to the model's size. Small parts leave that to the one that completes a granule.
 */
static void forget_pages(const char *bytes, int64_t n_bytes)
{
	uintptr_t begin = (uintptr_t)bytes & ~(uintptr_t)(MEMORY_MIN_GRANULARITY - 1);
	uintptr_t end = align_up((uintptr_t)bytes + n_bytes, STAGING_ALIGNMENT);

	if (end - begin >= MEMORY_MIN_GRANULARITY)
		madvise((void *)begin, end - begin, MADV_DONTNEED);
}

static int read_part(const struct fill *fill, const struct part *part, void *bytes,
                     struct error *error)
{
	if (checkpoint_read(fill->checkpoint, part->stored, part->offset, bytes, part->n_bytes,
	                    error) < 0)
		return -1;
	if (part->stored->may_be_tied)
		fingerprints_add(fill->fingerprints,
		                 part->stored - fill->checkpoint->contents.tensors, part->offset,
		                 bytes, part->n_bytes);
	return 0;
}

/* The part's elements, from @src to their place in the tensor at @dst. */
static struct plan plan_part(const struct part *part, uintptr_t dst, uintptr_t src)
{
	enum dtype from = part->stored->layout.dtype;
	enum dtype to = part->stored->cast_to;

	return (struct plan){
		.n_elements = part->n_bytes / dtype_size(from),
		.rank = 1,
		.shape = { part->n_bytes / dtype_size(from) },
		.dst = { .address = dst + part->offset / dtype_size(from) * dtype_size(to),
		         .dtype = to,
		         .strides = { dtype_size(to) } },
		.src = { .address = src, .dtype = from, .strides = { dtype_size(from) } },
	};
}

static int64_t widening_of(const struct stored_tensor *stored)
{
	return MAX(dtype_size(stored->cast_to) / dtype_size(stored->layout.dtype), 1);
}

static int read_and_cast(struct reader *reader, const struct part *part, uintptr_t tensor,
                         struct error *error)
{
	const struct fill *fill = reader->readers->fill;
	int64_t end = part->offset + part->n_bytes;

	if (!reader->uncast && !(reader->uncast = aligned_alloc(STAGING_ALIGNMENT, CAST_BYTES)))
		return error_no_memory(error);

	for (struct part piece = *part; piece.offset < end; piece.offset += piece.n_bytes) {
		struct plan plan;

		piece.n_bytes = MIN(end - piece.offset, CAST_BYTES / widening_of(part->stored));
		if (read_part(fill, &piece, reader->uncast, error) < 0)
			return -1;
		plan = plan_part(&piece, tensor, (uintptr_t)reader->uncast);
		plan.dst.device = plan.src.device = fill->client->host;
		plan.job_bytes = reader->readers->n_bytes;
		host_copy(&plan);
	}
	return 0;
}

static int read_in_place(struct reader *reader, const struct part *part, struct error *error)
{
	const struct fill *fill = reader->readers->fill;
	tcopy_mapping *mapping;
	struct plan plan;
	uintptr_t tensor;
	int r;

	if (api_check(tcopy_map(fill->client, part->tensor, &mapping), error) < 0)
		return -1;

	tensor = (uintptr_t)tcopy_mapping_data(mapping);
	plan = plan_part(part, tensor, 0);
	r = plan_converts(&plan) ? read_and_cast(reader, part, tensor, error)
	                         : read_part(fill, part, (void *)plan.dst.address, error);
	forget_pages((char *)plan.dst.address, plan.n_elements * plan.dst.strides[0]);
	tcopy_unmap(mapping);
	return r;
}

/* Reads the part straight into the reader's staging. */
static int stage(struct reader *reader, const struct part *part, struct error *error)
{
	const struct fill *fill = reader->readers->fill;
	struct crossing crossing = { .drain = plan_part(part, 0, 0),
		                     .n_bytes = (uint64_t)part->n_bytes };

	if (reader->staging.n_slots == 0 &&
	    staging_init(&reader->staging, fill->client, reader->readers->n_slots,
	                 reader->readers->staging_bytes, true, error) < 0)
		return error_prefix(error, "no memory for staging");
	if (staging_upload(&reader->staging, part->tensor.id, &crossing, error) < 0)
		return -1;
	return read_part(fill, part, (void *)crossing.host, error);
}

static int run_job(struct reader *reader, struct job *job, struct error *error)
{
	const struct fill *fill = reader->readers->fill;
	int64_t n_bytes = 0;
	struct part part;

	while (job_next(job, fill, &part)) {
		if (part.n_bytes == 0)
			continue;
		if ((fill->to_host ? read_in_place : stage)(reader, &part, error) < 0)
			return error_prefix(error, "tensor %s", text_quote(part.stored->key).chars);
		n_bytes += part.n_bytes;
	}
	if (reader->readers->n_slots == 1 && staging_finish(&reader->staging, error) < 0)
		return -1;
	return meter_add(fill->meter, n_bytes, error);
}

static void reader_main(void *context, int64_t index UNUSED)
{
	struct readers *readers = context;
	struct patience patience = meter_patience(readers->fill->meter);
	struct reader reader = { .readers = readers };
	struct error error;
	struct job job;
	int r = 0;

	patience_push(&patience);
	while (r == 0 && take_job(readers, &job))
		r = run_job(&reader, &job, &error);
	if (r == 0)
		r = staging_finish(&reader.staging, &error);

	pthread_mutex_lock(&readers->lock);
	if (r < 0 && !readers->has_failed) {
		readers->has_failed = true;
		*readers->error = error;
	}
	pthread_mutex_unlock(&readers->lock);

	staging_deinit(&reader.staging);
	free(reader.uncast);
	patience_pop();
}

int fill_run(const struct fill *fill, struct error *error)
{
	bool is_pipe = checkpoint_is_pipe(fill->checkpoint);
	/* While the daemon copies a slot, other readers read, or a lone one fills its second. */
	struct readers readers = { .fill = fill,
		                   .n_slots = is_pipe ? 2 : 1,
		                   .lock = PTHREAD_MUTEX_INITIALIZER,
		                   .error = error };
	unsigned n_readers =
		is_pipe ? 1 : MIN(MAX(thread_count_processors(), MIN_READERS), MAX_READERS);
	struct thread_pool *pool;

	for (size_t i = 0; i < fill->n_ordered; i++)
		readers.n_bytes +=
			staging_room(fill->checkpoint->contents.tensors[fill->order[i]].n_bytes);
	readers.staging_bytes = MIN(readers.n_bytes, JOB_BYTES);
	if (thread_pool_new(n_readers, &pool, error) < 0)
		return -1;

	thread_pool_run(pool, MIN(n_readers, divide_up(readers.n_bytes, JOB_BYTES)), reader_main,
	                &readers);
	thread_pool_free(pool);
	return readers.has_failed ? -1 : 0;
}
