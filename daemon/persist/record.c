#include "daemon/persist/record.h"

#include <stdlib.h>

#include "daemon/disk/contents.h"
#include "daemon/memory/segments.h"
#include "proto/wire.h"
#include "src/base/log.h"

_Static_assert(MANIFEST_INLINE_BYTES + 16 < CATALOGUE_MAX_ITEM_BYTES,
               "a small manifest is one item");

int kept_new(struct recovery *recovery, const void *owner, struct slot *slot, struct kept **keptp,
             struct error *error)
{
	struct kept *kept = malloc(sizeof(*kept));

	if (!kept)
		return error_no_memory(error);

	*kept = (struct kept){ .owner = owner, .slot = slot, .n_refs = 1 };
	if (table_add(&recovery->kept, &kept->link, (const void *)&kept->owner, sizeof(owner),
	              error) < 0) {
		free(kept);
		return -1;
	}
	slot->n_refs++;
	*keptp = kept;
	return 0;
}

void kept_unref(struct recovery *recovery, struct kept *kept)
{
	if (!kept || --kept->n_refs > 0)
		return;

	keeper_release(&recovery->keeper, kept->slot);
	table_remove(&recovery->kept, &kept->link);
	free(kept);
}

struct kept *kept_find(const struct recovery *recovery, const void *owner)
{
	return table_find(&recovery->kept, (const void *)&owner, sizeof(owner));
}

int kept_get(struct recovery *recovery, const void *owner, int fd, struct kept **keptp,
             struct error *error)
{
	struct kept *kept = kept_find(recovery, owner);
	struct slot *slot;
	int r;

	if (kept) {
		kept->n_refs++;
		*keptp = kept;
		return 0;
	}

	if (keeper_store(&recovery->keeper, fd, &slot, error) < 0)
		return -1;
	r = kept_new(recovery, owner, slot, keptp, error);
	keeper_release(&recovery->keeper, slot);
	return r;
}

static int keep(struct recovery *recovery, struct record *record, const void *owner, int fd,
                struct error *error)
{
	if (kept_get(recovery, owner, fd, &record->kept[record->n_kept], error) < 0)
		return -1;
	record->n_kept++;
	return 0;
}

static int keep_segments(struct recovery *recovery, struct record *record, struct error *error)
{
	const struct bundle *bundle = record->bundle;

	for (size_t i = 0; i < bundle->placement.n_segments; i++) {
		const struct segment *segment = bundle->placement.segments[i];

		if (segment->id != 0 &&
		    keep(recovery, record, segment, segment->memory.shared.fd, error) < 0)
			return -1;
	}
	return 0;
}

static int keep_manifest(struct recovery *recovery, struct record *record, struct error *error)
{
	const struct bundle *bundle = record->bundle;

	return bundle->manifest_fd < 0 ? 0
	                               : keep(recovery, record, bundle, bundle->manifest_fd, error);
}

static Tcopy__Catalogue__Name__Fate find_fate(const struct placement *placement)
{
	if (placement->has_borrowed)
		return TCOPY__CATALOGUE__NAME__FATE__BORROWED;
	for (size_t i = 0; i < placement->n_segments; i++)
		if (placement->segments[i]->id != 0 && placement->segments[i]->memory.shared.fd < 0)
			return TCOPY__CATALOGUE__NAME__FATE__LEGACY_IPC;
	return TCOPY__CATALOGUE__NAME__FATE__KEPT;
}

/* Leaves the catalogue as it is. */
static void record_free(struct recovery *recovery, struct record *record)
{
	for (size_t i = 0; record && i < record->n_kept; i++)
		kept_unref(recovery, record->kept[i]);
	free(record);
}

int record_new(struct recovery *recovery, struct bundle *bundle, enum record_kind kind,
               struct record **recordp, struct error *error)
{
	size_t max_kept = bundle ? bundle->placement.n_segments + 1 : 0;
	struct record *record = calloc(1, sizeof(*record) + max_kept * sizeof(struct kept *));

	if (!record)
		return error_no_memory(error);

	record->bundle = bundle;
	record->is_outdated = kind == RECORD_FORMAT_1;
	record->fate = kind == RECORD_EPHEMERAL
	                       ? TCOPY__CATALOGUE__NAME__FATE__EPHEMERAL
	                       : find_fate(bundle ? &bundle->placement : &(struct placement){ 0 });
	if (bundle && record->fate == TCOPY__CATALOGUE__NAME__FATE__KEPT &&
	    (keep_segments(recovery, record, error) < 0 ||
	     (!record->is_outdated && keep_manifest(recovery, record, error) < 0))) {
		record_free(recovery, record);
		return -1;
	}
	*recordp = record;
	return 0;
}

void record_leave_for_successor(struct recovery *recovery, struct record *record)
{
	for (size_t i = 0; record && i < record->n_kept; i++) {
		struct segment *segment = (struct segment *)record->kept[i]->owner;

		if (record->kept[i]->owner == record->bundle)
			continue;
		segment->users.are_unknown = true;
		segment_review(segment);
	}
	record_free(recovery, record);
}

static int write_segments(struct catalogue *catalogue, const struct record *record,
                          struct error *error)
{
	Tcopy__Catalogue__Kept message = TCOPY__CATALOGUE__KEPT__INIT;
	Tcopy__Catalogue__Item item = TCOPY__CATALOGUE__ITEM__INIT;
	const struct bundle *bundle = record->bundle;
	struct kept *const *kept = record->kept;

	SET_ITEM(&item, KEPT, kept, &message);
	for (size_t i = 0; i < bundle->placement.n_segments; i++) {
		const struct segment *segment = bundle->placement.segments[i];
		Tcopy__State__Home home_message;
		struct home home;

		if (segment->id == 0)
			continue;
		message.segment = segment->id;
		message.slot = (*kept++)->slot->number;
		message.has_unlocked_mappings = segment->users.are_unknown;
		message.home = NULL;
		if (bundle->homes && bundle->homes[i]) {
			home = home_of_heap(bundle->homes[i]);
			home_message = contents_from_home(&home);
			message.home = &home_message;
		}
		if (catalogue_add(catalogue, &item, error) < 0)
			return -1;
	}
	return 0;
}

static int write_contents(struct catalogue *catalogue, const struct stored *stored,
                          struct error *error)
{
	Tcopy__Catalogue__Item item = TCOPY__CATALOGUE__ITEM__INIT;
	struct contents_message message;

	contents_message_init(&message, stored);
	SET_ITEM(&item, CONTENTS, contents, &message.contents);
	return catalogue_add(catalogue, &item, error);
}

static int write_bundle(struct catalogue *catalogue, const struct record *record,
                        struct error *error)
{
	Tcopy__Catalogue__Manifest manifest = TCOPY__CATALOGUE__MANIFEST__INIT;
	Tcopy__Catalogue__Item item = TCOPY__CATALOGUE__ITEM__INIT;
	const struct bundle *bundle = record->bundle;

	if (bundle->manifest_fd >= 0 &&
	    (record->n_kept == 0 || record->kept[record->n_kept - 1]->owner != bundle))
		return error_set(error, ERROR_LIMIT, "the keeper has no room for its manifest");
	if (write_segments(catalogue, record, error) < 0)
		return -1;
	if (bundle->manifest_fd >= 0)
		manifest.slot = record->kept[record->n_kept - 1]->slot->number;
	else
		manifest.bytes = (ProtobufCBinaryData){ bundle->manifest.n_bytes,
			                                (uint8_t *)bundle->manifest.bytes };
	SET_ITEM(&item, MANIFEST, manifest, &manifest);
	return catalogue_add(catalogue, &item, error);
}

/* Takes the place of the name's record in the catalogue, which may be the same one. */
static int write_record(struct catalogue *catalogue, const struct name_change *change,
                        struct error *error)
{
	Tcopy__Catalogue__Name message = TCOPY__CATALOGUE__NAME__INIT;
	Tcopy__Catalogue__Item item = TCOPY__CATALOGUE__ITEM__INIT;
	struct record *record = change->record, *old = change->name->record;
	bool is_kept = record->fate == TCOPY__CATALOGUE__NAME__FATE__KEPT;

	message.name = wire_from_string(change->name->chars);
	message.version = change->version->number;
	message.edition = change->version->id;
	message.owner = change->version->owner;
	message.evict = (Tcopy__Eviction)change->version->policy.evict;
	message.persistent = change->version->policy.is_persistent;
	message.may_be_written = change->version->may_be_written;
	message.fate = record->fate;
	message.source = wire_from_string(change->version->source);
	message.first_source = wire_from_string(change->version->first_source);
	SET_ITEM(&item, NAME, name, &message);
	catalogue_begin(catalogue);
	if (catalogue_add(catalogue, &item, error) < 0 ||
	    (is_kept && change->stored && write_contents(catalogue, change->stored, error) < 0) ||
	    (is_kept && record->bundle && write_bundle(catalogue, record, error) < 0))
		return -1;
	return catalogue_commit(catalogue, &record->extent, old ? &old->extent : NULL, error);
}

static struct recovery *recovery_of(struct journal *journal)
{
	return CONTAINER_OF(journal, struct recovery, journal);
}

static int prepare(struct journal *journal, struct bundle *bundle, bool is_ephemeral,
                   struct record **recordp, struct error *error)
{
	*recordp = NULL;
	if (!recovery_of(journal)->is_on)
		return 0;
	return record_new(recovery_of(journal), bundle,
	                  is_ephemeral ? RECORD_EPHEMERAL : RECORD_LASTING, recordp, error);
}

static void await(struct journal *journal, struct waiter *waiter)
{
	struct keeper *keeper = &recovery_of(journal)->keeper;

	if (keeper_is_settled(keeper))
		waiter->done(waiter, NULL);
	else
		keeper_await(keeper, waiter);
}

static int apply(struct journal *journal, const struct name_change *change, struct error *error)
{
	struct recovery *recovery = recovery_of(journal);
	struct name *name = change->name;

	if (change->version &&
	    version_file_raise(&recovery->version_file, change->version->number, error) < 0)
		return -1;
	ceiling_follow(&recovery->ceiling, recovery->version_file.highest);
	if (!recovery->is_on)
		return 0;

	if (!change->version)
		catalogue_erase(&recovery->catalogue, &name->record->extent, name->version->number);
	else if (write_record(&recovery->catalogue, change, error) < 0)
		return -1;
	if (name->record != change->record)
		record_free(recovery, name->record);
	name->record = change->record;
	catalogue_compact(&recovery->catalogue);
	return 0;
}

static void discard(struct journal *journal, struct record *record)
{
	record_free(recovery_of(journal), record);
}

static void leave_outdated(struct name *name, const struct error *cause)
{
	log_warning("%s stays in format 1: %s", text_quote(name->chars).chars, cause->message);
	name->record->is_outdated = false;
}

static void migrate(struct waiter *waiter, const struct error *failure)
{
	struct recovery *recovery = CONTAINER_OF(waiter, struct recovery, migration);
	struct error error;

	for (struct name *name = table_first(&recovery->names->table); name && !failure;
	     name = table_next(&name->link)) {
		if (!name->record->is_outdated)
			continue;
		if (write_record(&recovery->catalogue,
		                 &(struct name_change){ name, name->version, name->record,
		                                        name->stored },
		                 &error) < 0)
			leave_outdated(name, &error);
		catalogue_compact(&recovery->catalogue);
	}
}

void records_migrate(struct recovery *recovery)
{
	struct error error;

	for (struct name *name = table_first(&recovery->names->table); name;
	     name = table_next(&name->link))
		if (name->record->is_outdated && keep_manifest(recovery, name->record, &error) < 0)
			leave_outdated(name, &error);
	recovery->migration.done = migrate;
	await(&recovery->journal, &recovery->migration);
}

void recovery_init(struct recovery *recovery, struct names *names)
{
	*recovery = (struct recovery){ .journal = { prepare, await, apply, discard },
		                       .keeper.socket = -1,
		                       .version_file.fd = -1,
		                       .names = names };
}
