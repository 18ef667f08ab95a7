#include "daemon/store/bundle.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/work/id.h"

/* About what an entry takes beside its key and its dimensions, its storage included. */
#define ENTRY_BYTES 112
#define DIMENSION_BYTES 4
/* Past this, its manifest may take one of the daemon's descriptors. */
#define INLINE_CHARGE (MANIFEST_INLINE_BYTES / 2)
/* A bundle with a charge up to this is sealed or freed in a fraction of a millisecond. */
#define SMALL_CHARGE (128 * KIB)
/* And up to this, in a few milliseconds. */
#define LARGE_CHARGE (2 * MIB)

/* The job that seals or frees a large bundle. It is made early, since freeing must not fail. */
struct bundle_work {
	struct bundle *bundle;
	struct job job;
	struct waiter *waiters;
};

static int charge(struct bundle *bundle, uint64_t n_bytes, struct error *error)
{
	bool grows_large = bundle->charge <= INLINE_CHARGE &&
	                   bundle->charge + n_bytes > INLINE_CHARGE;

	if (!bundle->work && bundle->charge + n_bytes > SMALL_CHARGE) {
		bundle->work = calloc(1, sizeof(*bundle->work));
		if (!bundle->work)
			return error_no_memory(error);
		bundle->work->bundle = bundle;
	}
	if (account_charge(bundle->account, ALLOWANCE_BUNDLES, n_bytes, error) < 0)
		return -1;
	if (grows_large && account_charge(bundle->account, ALLOWANCE_LARGE_BUNDLES, 1, error) < 0) {
		account_refund(bundle->account, ALLOWANCE_BUNDLES, n_bytes);
		return -1;
	}
	bundle->charge += n_bytes;
	return 0;
}

bool bundles_are_idle(const struct bundles *bundles)
{
	for (size_t i = 0; i < ARRAY_SIZE(bundles->workers); i++)
		if (bundles->workers[i] && !worker_is_idle(bundles->workers[i]))
			return false;
	return true;
}

static void submit(struct bundle *bundle, __typeof__(bundle->work->job.step) step,
                   __typeof__(bundle->work->job.finish) finish)
{
	bundle->work->job.step = step;
	bundle->work->job.finish = finish;
	worker_submit(bundle->bundles->workers[bundle->charge > LARGE_CHARGE], &bundle->work->job);
}

static void free_description(struct bundle *bundle)
{
	manifest_draft_deinit(&bundle->draft);
	manifest_deinit(&bundle->manifest);
	if (bundle->manifest_fd >= 0)
		close(bundle->manifest_fd);
	placement_deinit(&bundle->placement);
	free((void *)bundle->homes);
}

static int free_step(struct job *job, struct stream *stream UNUSED, struct error *error UNUSED)
{
	free_description(CONTAINER_OF(job, struct bundle_work, job)->bundle);
	return 0;
}

static void free_finish(struct job *job, struct error *failure UNUSED)
{
	struct bundle_work *work = CONTAINER_OF(job, struct bundle_work, job);

	free(work->bundle);
	free(work);
}

static bool release_step(struct chore *chore)
{
	struct bundle *bundle = CONTAINER_OF(chore, struct bundle, release);

	while (bundle_count(bundle) > 0) {
		if (!chores_spend(bundle->bundles->chores, 1))
			return false;
		placement_drop_last(&bundle->placement);
	}
	if (bundle->work) {
		submit(bundle, free_step, free_finish);
	} else {
		free_description(bundle);
		free(bundle);
	}
	return true;
}

static void destroy(struct object *object)
{
	struct bundle *bundle = CONTAINER_OF(object, struct bundle, object);

	account_refund(bundle->account, ALLOWANCE_BUNDLES, bundle->charge);
	account_refund(bundle->account, ALLOWANCE_LARGE_BUNDLES, bundle->charge > INLINE_CHARGE);
	bundle->release.step = release_step;
	chores_start(bundle->bundles->chores, &bundle->release);
}

/* Opening a bundle takes access to all its memory. */
static int check_access(const struct object *object, const struct credentials *user, bool writable,
                        struct error *error)
{
	const struct bundle *bundle = CONTAINER_OF(object, struct bundle, object);

	/* With no tensor there is no mode, and the default admits nobody else. */
	if (bundle_count(bundle) == 0 && bundle->manifest.header.metadata_bytes > 0 &&
	    user->uid != 0 && user->uid != bundle->account->uid)
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "uid %u may not read the metadata of uid %u: it has no tensor "
		                 "whose mode admits others",
		                 user->uid, bundle->account->uid);

	for (size_t i = 0; i < bundle->placement.n_segments; i++)
		if (segment_check_access(bundle->placement.segments[i], user,
		                         writable &&
		                                 manifest_segments(&bundle->manifest)[i].is_written,
		                         error) < 0)
			return -1;
	return 0;
}

static bool holds_borrowed(const struct object *object)
{
	const struct bundle *bundle = CONTAINER_OF(object, struct bundle, object);

	return bundle->state == BUNDLE_SEALED && bundle->placement.has_borrowed;
}

const struct object_type bundle_type = { "bundle", NULL, destroy, check_access, holds_borrowed };

int bundle_new(struct bundles *bundles, struct account *account, struct bundle **bundlep,
               struct error *error)
{
	struct bundle *bundle = malloc(sizeof(*bundle));

	if (!bundle)
		return error_no_memory(error);

	*bundle = (struct bundle){ .object = { .type = &bundle_type, .n_refs = 1 },
		                   .bundles = bundles,
		                   .id = id_next(),
		                   .account = account,
		                   .manifest_fd = -1,
		                   .first_read_only = SIZE_MAX };
	*bundlep = bundle;
	return 0;
}

struct bundle *bundle_ref(struct bundle *bundle)
{
	object_ref(&bundle->object);
	return bundle;
}

void bundle_unref(struct bundle *bundle)
{
	if (bundle)
		object_unref(&bundle->object);
}

struct bundle *bundle_pin(struct bundle *bundle)
{
	bundle->n_pins++;
	return bundle_ref(bundle);
}

void bundle_unpin(struct bundle *bundle)
{
	if (bundle)
		bundle->n_pins--;
	bundle_unref(bundle);
}

int bundle_add(struct bundle *bundle, const char *key, struct storage *storage,
               const struct layout *layout, bool writable, struct error *error)
{
	if (charge(bundle, ENTRY_BYTES + DIMENSION_BYTES * layout->rank + strlen(key), error) < 0 ||
	    placement_reserve(&bundle->placement, 1, error) < 0 ||
	    manifest_draft_add(&bundle->draft, key, layout, writable, error) < 0)
		return -1;

	if (!writable)
		bundle->first_read_only = MIN(bundle->first_read_only, bundle_count(bundle));
	placement_add(&bundle->placement, storage);
	return 0;
}

int bundle_add_tensor(struct bundle *bundle, const char *key, struct tensor *tensor, bool writable,
                      struct error *error)
{
	struct layout layout;

	tensor_get_layout(tensor, &layout);
	tensor->is_in_bundle = true;
	return bundle_add(bundle, key, tensor->storage, &layout, writable, error);
}

int bundle_add_metadata(struct bundle *bundle, const void *bytes, size_t n_bytes,
                        struct error *error)
{
	if (charge(bundle, n_bytes, error) < 0)
		return -1;
	return manifest_draft_add_metadata(&bundle->draft, bytes, n_bytes, error);
}

static int build_manifest(struct bundle *bundle, struct error *error)
{
	const struct manifest *model = bundle->model;

	bundle->model = NULL;
	if ((model && manifest_draft_copy(&bundle->draft, model, error) < 0) ||
	    placement_describe(&bundle->placement, &bundle->draft, &bundle->manifest,
	                       &bundle->manifest_fd, error) < 0)
		return -1;
	manifest_draft_deinit(&bundle->draft);
	return 0;
}

int bundle_seal_now(struct bundle *bundle, struct error *error)
{
	if (build_manifest(bundle, error) < 0)
		return -1;
	bundle->state = BUNDLE_SEALED;
	return 0;
}

static int seal_step(struct job *job, struct stream *stream UNUSED, struct error *error)
{
	return build_manifest(CONTAINER_OF(job, struct bundle_work, job)->bundle, error);
}

static void seal_finish(struct job *job, struct error *failure)
{
	struct bundle_work *work = CONTAINER_OF(job, struct bundle_work, job);

	work->bundle->state = failure ? BUNDLE_DRAFT : BUNDLE_SEALED;
	waiters_wake(&work->waiters, failure);
	bundle_unref(work->bundle);
}

int bundle_seal(struct bundle *bundle, struct error *error)
{
	if (bundle->state != BUNDLE_DRAFT)
		return bundle->state == BUNDLE_SEALING;
	if (!bundle->work)
		return bundle_seal_now(bundle, error);

	bundle_ref(bundle)->state = BUNDLE_SEALING;
	submit(bundle, seal_step, seal_finish);
	return 1;
}

void bundle_await_seal(struct bundle *bundle, struct waiter *waiter)
{
	DL_APPEND(bundle->work->waiters, waiter);
}

static int make_room_like(struct bundle *bundle, const struct manifest *manifest,
                          size_t first_read_only, struct error *error)
{
	const struct manifest_header *header = &manifest->header;

	bundle->first_read_only = first_read_only;
	if (charge(bundle,
	           (uint64_t)header->n_entries * ENTRY_BYTES + header->record_bytes +
	                   header->metadata_bytes,
	           error) < 0)
		return -1;
	return placement_reserve(&bundle->placement, header->n_entries, error);
}

int bundle_take_manifest(struct bundle *bundle, struct manifest *manifest, int fd,
                         size_t first_read_only, struct error *error)
{
	bundle->manifest = *manifest;
	bundle->manifest_fd = fd;
	bundle->state = BUNDLE_SEALED;
	bundle->placement.segments = calloc(manifest->header.n_segments + 1,
	                                    sizeof(struct segment *));
	if (!bundle->placement.segments)
		return error_no_memory(error);
	return make_room_like(bundle, manifest, first_read_only, error);
}

int bundle_copy_model(struct bundle *bundle, const struct manifest *model, size_t first_read_only,
                      struct error *error)
{
	bundle->model = model;
	return make_room_like(bundle, model, first_read_only, error);
}

int bundle_get_tensor(const struct bundle *bundle, size_t entry, struct tensor **tensorp,
                      bool *writable, struct error *error)
{
	struct manifest_entry read;

	if (manifest_get_entry(&bundle->manifest, entry, &read, error) < 0)
		return -1;
	*writable = read.writable;
	if (tensor_new_on(placement_at(&bundle->placement, entry), &read.layout, tensorp, error) <
	    0)
		return -1;
	(*tensorp)->is_in_bundle = true;
	return 0;
}

int bundle_check_writable(const struct bundle *bundle, struct error *error)
{
	if (bundle->first_read_only == SIZE_MAX)
		return 0;
	return error_set(
		error, ERROR_PERMISSION_DENIED,
		"its tensor %s was published read-only: publish a copy of it, "
		"or one that was opened writable",
		text_quote(manifest_key(&bundle->manifest, bundle->first_read_only)).chars);
}

bool bundle_has_dormant(const struct bundle *bundle)
{
	for (size_t i = 0; i < bundle->placement.n_segments; i++)
		if (bundle->placement.segments[i]->is_dormant)
			return true;
	return false;
}

bool bundle_is_on(const struct bundle *bundle, const struct device *device)
{
	for (size_t i = 0; i < bundle->placement.n_segments; i++) {
		const struct segment *segment = bundle->placement.segments[i];
		const struct device *own = segment->heap->device;

		if (segment->id != 0 && (device ? own == device : !device_is_host(own)))
			return true;
	}
	return false;
}
