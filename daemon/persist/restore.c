#include "daemon/persist/restore.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/disk/contents.h"
#include "daemon/persist/format_1.h"
#include "daemon/persist/restore_bundle.h"
#include "daemon/persist/restore_channel.h"
#include "daemon/persist/restore_folder.h"
#include "proto/arena.h"
#include "proto/wire.h"
#include "src/base/log.h"
#include "src/base/thread.h"

#define MAX_CHECKING_THREADS 8

struct restoration {
	struct store *store;
	struct salvage salvage;
	struct bundle_restorer bundles;
	bool has_outdated;

	/* Of the record in hand. */
	struct wire_text name;
	struct wire_source source, first_source;
	Tcopy__Catalogue__Name head;
	struct account *owner;
	struct channel *channel; /* or else: */
	struct bundle *bundle;
	bool has_contents;
	struct stored *stored;     /* of those, if there is a state folder */
	struct growing_bytes kept; /* each a struct kept_segment */
	struct format_1 format_1;
};

typedef int item_reader(struct restoration *restoration, const Tcopy__Catalogue__Item *item,
                        struct error *error);

static int read_items(struct restoration *restoration, struct record_reader *reader,
                      item_reader *read_item, struct error *error)
{
	int r;

	do {
		const Tcopy__Catalogue__Item *item;
		struct arena arena = { 0 };

		r = record_reader_next(reader, &arena, &item, error);
		if (r > 0 && read_item(restoration, item, error) < 0)
			r = -1;
		arena_deinit(&arena);
	} while (r > 0);
	return r;
}

static bool may_pass(const struct error *error)
{
	return error->code == ERROR_OUT_OF_MEMORY || error->code == ERROR_LIMIT;
}

/* In format 1, entries of one record share a storage by its id too. */
static int count_mention(struct restoration *restoration, const Tcopy__Catalogue__Item *item,
                         struct error *error)
{
	if (item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_KEPT)
		return salvage_mention(&restoration->salvage, item->kept->segment, 1, error);
	if (item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_SEGMENT)
		return salvage_mention(&restoration->salvage, item->segment->id, 2, error);
	return 0;
}

static int count_mentions(void *restoration, struct record_reader *reader, struct error *error)
{
	return read_items(restoration, reader, count_mention, error) < 0 && may_pass(error) ? -1
	                                                                                    : 0;
}

static int read_name(struct restoration *restoration, const Tcopy__Catalogue__Name *message,
                     struct error *error)
{
	if (message->version == 0 || message->version > INT64_MAX)
		return salvage_refuse(error, "its record has no version");
	if ((unsigned)message->evict > EVICTION_CACHE)
		return salvage_refuse(error, "its record has no policy");
	restoration->head = *message;
	if (wire_to_name(message->name, &restoration->name, error) < 0 ||
	    wire_to_source(message->source, &restoration->source, error) < 0 ||
	    wire_to_source(message->first_source, &restoration->first_source, error) < 0)
		return -1;

	switch (message->fate) {
	case TCOPY__CATALOGUE__NAME__FATE__KEPT:
		break;
	case TCOPY__CATALOGUE__NAME__FATE__EPHEMERAL:
		return salvage_refuse(error, "it was ephemeral");
	case TCOPY__CATALOGUE__NAME__FATE__LEGACY_IPC:
		return salvage_refuse(error,
		                      "memory that is shared by IPC handle ends with its daemon");
	default:
		return salvage_refuse(error, "borrowed memory ends with its daemon");
	}
	if (accounts_get(&restoration->store->accounts, message->owner, &restoration->owner,
	                 error) < 0)
		return -1;
	return bundle_new(&restoration->store->bundles, restoration->owner, &restoration->bundle,
	                  error);
}

static int read_kept(struct growing_bytes *list, const Tcopy__Catalogue__Kept *message,
                     struct error *error)
{
	struct kept_segment kept = { message->segment, message->slot,
		                     message->has_unlocked_mappings,
		                     .is_away = message->home != NULL };

	if ((message->home && contents_to_home(message->home, &kept.home, error) < 0) ||
	    growing_bytes_reserve(list, sizeof(kept), error) < 0)
		return -1;
	memcpy(list->bytes + list->n_bytes, &kept, sizeof(kept));
	list->n_bytes += sizeof(kept);
	return 0;
}

static int read_contents(struct restoration *restoration, const Tcopy__State__Contents *message,
                         struct error *error)
{
	struct folder *folder = restoration->store->folder;

	restoration->has_contents = true;
	return folder ? contents_to_stored(message, folder, name_key_of(restoration->name.chars),
	                                   &restoration->stored, error)
	              : 0;
}

static int read_item(struct restoration *restoration, const Tcopy__Catalogue__Item *item,
                     struct error *error)
{
	struct bundle *bundle = restoration->bundle;
	bool is_first = !bundle && !restoration->channel;
	bool is_open = bundle && bundle->state == BUNDLE_DRAFT;
	struct growing_bytes *kept = &restoration->kept;

	if (item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_CHANNEL && is_first)
		return restore_channel(&restoration->salvage, restoration->store, item->channel,
		                       &restoration->channel, error);
	if (item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_MEMBER && restoration->channel)
		return restore_member(&restoration->salvage, restoration->store,
		                      restoration->channel, item->member, error);
	if (item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_NAME && is_first)
		return read_name(restoration, item->name, error);
	if (is_open && item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_CONTENTS &&
	    !restoration->has_contents && bundle_count(bundle) == 0)
		return read_contents(restoration, item->contents, error);
	if (is_open && !restoration->has_contents && format_1_has(item))
		return format_1_read(&restoration->format_1, &restoration->salvage, item, bundle,
		                     error);
	if (is_open && item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_KEPT)
		return read_kept(kept, item->kept, error);
	if (is_open && item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_MANIFEST &&
	    bundle_count(bundle) == 0)
		return restore_bundle(&restoration->bundles, item->manifest, (void *)kept->bytes,
		                      kept->n_bytes / sizeof(struct kept_segment),
		                      &restoration->bundle, error);
	return salvage_refuse(error, "its record has an item out of place");
}

/* The state folder will say whether a persistent one has its file. */
static int make_version(const struct restoration *restoration, struct version **versionp,
                        struct error *error)
{
	const Tcopy__Catalogue__Name *head = &restoration->head;
	struct version *version;

	if (version_new(restoration->name.chars, head->version, restoration->source.chars,
	                restoration->first_source.chars, &version, error) < 0)
		return -1;
	if (head->persistent && !restoration->stored)
		log_warning("%s is persistent no more: the daemon has no --state-dir",
		            text_quote(version->name).chars);

	version->id = head->edition;
	version->owner = head->owner;
	version->policy = (struct policy){ (enum eviction)head->evict,
		                           head->persistent && restoration->stored };
	version->lacks_file = version->policy.is_persistent;
	version->may_be_written = version->has_lost_writer = head->may_be_written != 0;
	*versionp = version;
	return 0;
}

static int commit(struct restoration *restoration, struct publication *publication,
                  const struct record_reader *reader, bool is_outdated, struct error *error)
{
	struct recovery *recovery = restoration->salvage.recovery;
	struct names *names = &restoration->store->names;
	struct record *record;

	if (names_prepare(names, publication, error) < 0)
		return -1;
	if (record_new(recovery, publication->bundle,
	               is_outdated ? RECORD_FORMAT_1 : RECORD_LASTING, &record, error) < 0) {
		names_abandon(names, publication);
		return -1;
	}

	restoration->has_outdated |= is_outdated;
	publication->target->record = record;
	catalogue_keep(&recovery->catalogue, &record->extent, reader);
	names_commit(names, publication);
	return 0;
}

static int publish(struct restoration *restoration, const struct record_reader *reader,
                   struct error *error)
{
	bool has_manifest = restoration->bundle->state != BUNDLE_DRAFT;
	bool is_outdated = !has_manifest && !restoration->has_contents;
	struct publication publication = { .bundle = has_manifest || is_outdated
		                                             ? restoration->bundle
		                                             : NULL,
		                           .stored = restoration->stored,
		                           .publisher = restoration->owner };
	int r;

	if (!has_manifest && restoration->kept.n_bytes > 0)
		return salvage_refuse(error, "its record has no manifest");
	if (!publication.bundle && !publication.stored)
		return salvage_refuse(error, "it is on disk, and the daemon has no --state-dir");
	if ((is_outdated &&
	     format_1_finish(&restoration->format_1, restoration->bundle, error) < 0) ||
	    names_check(&restoration->store->names, restoration->name.chars, 0, &(uint64_t){ 0 },
	                error) < 0 ||
	    make_version(restoration, &publication.version, error) < 0)
		return -1;

	r = commit(restoration, &publication, reader, is_outdated, error);
	version_unref(publication.version);
	return r;
}

static int finish(struct restoration *restoration, const struct record_reader *reader,
                  struct error *error)
{
	if (restoration->channel)
		return restore_channel_finish(&restoration->salvage, restoration->channel, reader,
		                              error);
	return restoration->bundle ? publish(restoration, reader, error)
	                           : salvage_refuse(error, "its record is empty");
}

/* Unless the cause may pass. */
static int drop_record(struct restoration *restoration, const struct record_reader *reader,
                       struct error *error)
{
	struct catalogue *catalogue = &restoration->salvage.recovery->catalogue;
	struct channel *channel = restoration->channel;
	struct text name = text_quote(channel ? channel->name : restoration->name.chars);
	struct extent dropped;

	if (channel)
		restore_channel_abandon(restoration->store, channel);
	if (may_pass(error))
		return error_prefix(error, "cannot restore %s", name.chars);

	if (channel)
		log_warning("dropped the channel %s: %s", name.chars, error->message);
	else
		log_warning("dropped %s, version %" PRIu64 ": %s", name.chars,
		            restoration->head.version, error->message);
	catalogue_keep(catalogue, &dropped, reader);
	catalogue_erase(catalogue, &dropped, restoration->head.version);
	return 0;
}

static int restore_record(void *context, struct record_reader *reader, struct error *error)
{
	struct restoration *restoration = context;
	int r;

	restoration->name.chars[0] = '\0';
	restoration->head.version = 0;
	restoration->channel = NULL;
	restoration->bundle = NULL;
	restoration->has_contents = false;
	restoration->stored = NULL;
	restoration->kept.n_bytes = 0;
	restoration->format_1 = (struct format_1){ 0 };
	r = read_items(restoration, reader, read_item, error);
	if (r == 0)
		r = finish(restoration, reader, error);
	bundle_unref(restoration->bundle);
	stored_unref(restoration->stored);
	return r < 0 ? drop_record(restoration, reader, error) : 0;
}

static int restore_all(struct restoration *restoration, struct error *error)
{
	struct catalogue *catalogue = &restoration->salvage.recovery->catalogue;
	int r;

	restoration->bundles.salvage = &restoration->salvage;
	if (thread_pool_new(MIN(thread_count_processors(), MAX_CHECKING_THREADS),
	                    &restoration->bundles.pool, error) < 0)
		return -1;

	r = growing_bytes_reserve(&restoration->kept, 1, error);
	if (r == 0)
		r = catalogue_replay(catalogue, count_mentions, restoration, error);
	if (r == 0)
		r = catalogue_replay(catalogue, restore_record, restoration, error);
	bundle_restorer_deinit(&restoration->bundles);
	salvage_deinit(&restoration->salvage, r == 0);
	thread_pool_free(restoration->bundles.pool);
	free(restoration->kept.bytes);
	return r;
}

static int open_catalogue(struct recovery *recovery, struct error *error)
{
	struct slot *slot = keeper_find(&recovery->keeper, 0);
	int fd = slot ? slot->fd : -1;

	recovery->is_on = true;
	if (slot)
		slot->fd = -1;
	if (catalogue_init(&recovery->catalogue, fd, recovery->version_file.highest, error) < 0)
		return -1;
	return slot ? 0 : keeper_store(&recovery->keeper, recovery->catalogue.fd, &slot, error);
}

static uint64_t highest_version(const struct names *names)
{
	uint64_t highest = names->highest_deleted_version;

	for (const struct name *name = table_first(&names->table); name;
	     name = table_next(&name->link))
		highest = MAX(highest, name->version->number);
	return highest;
}

static int restore_catalogue(struct restoration *restoration, struct inheritance *inheritance,
                             struct error *error)
{
	struct recovery *recovery = restoration->salvage.recovery;
	struct names *names = &restoration->store->names;

	if (recovery->keeper.capacity == 0) {
		log_info("names will not survive a restart%s: neither a supervisor nor systemd "
		         "keeps "
		         "them",
		         restoration->store->folder ? " unless they are persistent" : "");
		names->highest_deleted_version = recovery->version_file.highest;
		return 0;
	}
	if (keeper_inherit(&recovery->keeper, inheritance, error) < 0 ||
	    open_catalogue(recovery, error) < 0 || restore_all(restoration, error) < 0)
		return -1;

	keeper_settle_inheritance(&recovery->keeper);
	names->highest_deleted_version = recovery->catalogue.header.highest_deleted_version;
	if (table_count(&names->table) > 0)
		log_info("restored %zu names, with %zu tensors", table_count(&names->table),
		         census.n_tensors);
	return 0;
}

/* A catalogue knows the versions exactly. Without one, they go on above the state folder's. */
static int read_ceiling(struct recovery *recovery, struct folder *folder, bool has_catalogue,
                        struct error *error)
{
	uint64_t ceiling = ceiling_init(&recovery->ceiling, folder);

	if (has_catalogue)
		return 0;
	return version_file_raise(&recovery->version_file,
	                          ceiling == UINT64_MAX ? version_from_clock() : ceiling, error);
}

int restore_names(struct recovery *recovery, struct store *store, struct inheritance *inheritance,
                  struct error *error)
{
	struct restoration restoration = {
		.store = store, .salvage = { .recovery = recovery, .devices = store->devices }
	};

	if ((store->folder &&
	     read_ceiling(recovery, store->folder,
	                  inheritance_has(inheritance, INHERITED_CATALOGUE), error) < 0) ||
	    restore_catalogue(&restoration, inheritance, error) < 0 ||
	    (store->folder && restore_folder(store, error) < 0) ||
	    version_file_raise(&recovery->version_file, highest_version(&store->names), error) < 0)
		return -1;

	ceiling_start(&recovery->ceiling, recovery->version_file.highest);
	if (restoration.has_outdated)
		records_migrate(recovery);
	return 0;
}
