/* Segments and storages are held until all records are read, because any name may share them. */
#include "daemon/persist/restore.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "daemon/service/server.h"
#include "proto/arena.h"
#include "proto/wire.h"
#include "src/base/log.h"

struct known {
	struct table_link link;
	uint64_t id;
	struct range *hold;   /* of no bytes, on a segment; or else */
	struct tensor *bytes; /* all of a storage */
};

struct restoration {
	struct server *server;
	struct table segments, storages;

	/* Of the record in hand. */
	struct wire_text name;
	struct wire_source source, first_source;
	Tcopy__Catalogue__Name head;
	struct bundle *bundle;
	struct heap *heap;
	struct segment *segment;
	bool awaits_entry;
};

static int refuse(const char *reason, struct error *error)
{
	return error_set(error, ERROR_INVALID_ARGUMENT, "%s", reason);
}

static int find_or_add(struct table *table, uint64_t id, struct known **knownp, struct error *error)
{
	struct known *known = table_find(table, &id, sizeof(id));

	if (!known) {
		known = calloc(1, sizeof(*known));
		if (!known)
			return error_no_memory(error);
		known->id = id;
		if (table_add(table, &known->link, &known->id, sizeof(id), error) < 0) {
			free(known);
			return -1;
		}
	}
	*knownp = known;
	return 0;
}

static int import_segment(struct restoration *restoration, const Tcopy__Catalogue__Segment *message,
                          struct range **holdp, struct error *error)
{
	struct slot *slot = keeper_find(&restoration->server->recovery.keeper, message->slot);
	struct heap *heap = restoration->heap;
	struct segment *segment;
	struct stat status;

	if (!slot || slot->fd < 0)
		return refuse("the keeper does not have its memory", error);
	if (message->bytes == 0 || message->bytes > LAYOUT_MAX_BYTES ||
	    message->bytes % heap->device->granularity != 0 || heap->key.sharing == SHARING_IPC ||
	    (device_is_host(heap->device) &&
	     (fstat(slot->fd, &status) < 0 || (uint64_t)status.st_size != message->bytes)))
		return refuse("its record does not match its memory", error);
	if (allocator_restore_segment(heap, slot->fd, message->bytes, &segment, error) < 0)
		return -1;

	/* Clients that have it mapped go on using that mapping. */
	segment->id = message->id;
	segment->slot = slot;
	slot->fd = -1;
	if (allocator_restore_range(segment, 0, 0, holdp, error) < 0) {
		segment_close(segment);
		return -1;
	}
	return 0;
}

static int read_segment(struct restoration *restoration, const Tcopy__Catalogue__Segment *message,
                        struct error *error)
{
	struct heap_key key = { .ownership = { message->owner, message->group, message->mode },
		                .pinned = message->pinned };
	struct served_device *served;
	struct device_id device;
	struct known *known;

	restoration->segment = NULL;
	restoration->awaits_entry = true;
	if (wire_to_device_id(message->device, &device, error) < 0 ||
	    wire_to_sharing(message->sharing, &key.sharing, error) < 0 ||
	    devices_find_for_restore(&restoration->server->devices, &device, &served, error) < 0 ||
	    allocator_get_heap(served->allocator, key, &restoration->heap, error) < 0)
		return -1;
	if (message->id == 0)
		return 0;

	/* The last daemon has shared memory this way, which is as good as a trial. */
	served->starter.verdicts.untried &= ~(1U << key.sharing);
	if (find_or_add(&restoration->segments, message->id, &known, error) < 0 ||
	    (!known->hold && import_segment(restoration, message, &known->hold, error) < 0))
		return -1;
	restoration->segment = known->hold->segment;
	if (restoration->segment->heap != restoration->heap ||
	    restoration->segment->slot->number != message->slot ||
	    restoration->segment->memory.shared.n_bytes != message->bytes)
		return refuse("records disagree about its memory", error);
	return 0;
}

static int restore_storage(struct restoration *restoration, const Tcopy__Catalogue__Entry *message,
                           struct tensor **bytesp, struct error *error)
{
	struct range *range = NULL;
	struct layout layout;

	if (!restoration->heap || (message->storage_bytes > 0) != (restoration->segment != NULL))
		return refuse("a tensor of its record has no segment", error);
	if (layout_init(&layout, DTYPE_UINT8, 1, &(int64_t){ (int64_t)message->storage_bytes },
	                NULL, 0, error) < 0 ||
	    (restoration->segment &&
	     allocator_restore_range(restoration->segment, message->segment_offset,
	                             message->storage_bytes, &range, error) < 0) ||
	    tensor_new(&restoration->server->census, restoration->heap, range, &layout, bytesp,
	               error) < 0)
		return -1;

	(*bytesp)->storage->id = message->storage;
	return 0;
}

/* A record must mean the same once the others that share its storages have gone. */
static int check_storage(const struct restoration *restoration,
                         const Tcopy__Catalogue__Entry *message, const struct storage *storage,
                         struct error *error)
{
	const struct range *range = storage->range;

	if (storage->heap != restoration->heap || storage->n_bytes != message->storage_bytes ||
	    (range ? range->segment : NULL) != restoration->segment ||
	    (range && range->offset != message->segment_offset))
		return refuse("records disagree about its memory", error);
	return 0;
}

static int read_entry(struct restoration *restoration, const Tcopy__Catalogue__Entry *message,
                      struct error *error)
{
	struct tensor *tensor;
	struct wire_text key;
	struct layout layout;
	struct known *known;
	int r;

	restoration->awaits_entry = false;
	if (wire_to_key(message->key, &key, error) < 0 ||
	    wire_to_layout(message->layout, &layout, error) < 0 ||
	    find_or_add(&restoration->storages, message->storage, &known, error) < 0 ||
	    (!known->bytes && restore_storage(restoration, message, &known->bytes, error) < 0) ||
	    check_storage(restoration, message, known->bytes->storage, error) < 0 ||
	    tensor_new_view(known->bytes, &layout, &tensor, error) < 0)
		return -1;

	r = bundle_add(restoration->bundle, key.chars, tensor, message->writable, error);
	tensor_unref(tensor);
	return r;
}

static int read_name(struct restoration *restoration, const Tcopy__Catalogue__Name *message,
                     struct error *error)
{
	struct account *account;

	if (message->version == 0 || message->version > INT64_MAX)
		return refuse("its record has no version", error);
	restoration->head = *message;
	if (wire_to_name(message->name, &restoration->name, error) < 0 ||
	    wire_to_source(message->source, &restoration->source, error) < 0 ||
	    wire_to_source(message->first_source, &restoration->first_source, error) < 0)
		return -1;

	switch (message->fate) {
	case TCOPY__CATALOGUE__NAME__FATE__KEPT:
		break;
	case TCOPY__CATALOGUE__NAME__FATE__EPHEMERAL:
		return refuse("it was ephemeral", error);
	case TCOPY__CATALOGUE__NAME__FATE__LEGACY_IPC:
		return refuse("memory that is shared by IPC handle ends with its daemon", error);
	default:
		return refuse("borrowed memory ends with its daemon", error);
	}
	if (accounts_get(&restoration->server->accounts, message->owner, &account, error) < 0)
		return -1;
	return bundle_new(account, &restoration->bundle, error);
}

static int read_item(struct restoration *restoration, const Tcopy__Catalogue__Item *item,
                     struct error *error)
{
	if (item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_NAME && !restoration->bundle)
		return read_name(restoration, item->name, error);
	if (item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_SEGMENT && restoration->bundle &&
	    !restoration->awaits_entry)
		return read_segment(restoration, item->segment, error);
	if (item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_ENTRY && restoration->bundle)
		return read_entry(restoration, item->entry, error);
	if (item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_METADATA && restoration->bundle)
		return bundle_add_metadata(restoration->bundle, item->metadata.data,
		                           item->metadata.len, error);
	return refuse("its record has an item out of place", error);
}

static int read_items(struct restoration *restoration, struct record_reader *reader,
                      struct error *error)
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
	if (r == 0 && restoration->awaits_entry)
		return refuse("a segment of its record has no tensor", error);
	return r == 0 && !restoration->bundle ? refuse("its record is empty", error) : r;
}

static int publish(struct restoration *restoration, const struct record_reader *reader,
                   struct error *error)
{
	struct publication publication = { .name = restoration->name.chars,
		                           .bundle = restoration->bundle,
		                           .publisher = restoration->bundle->account,
		                           .source = restoration->source.chars,
		                           .first_source = restoration->first_source.chars,
		                           .if_version = &(uint64_t){ 0 } };
	struct server *server = restoration->server;

	if (names_prepare(&server->names, &publication, error) < 0)
		return -1;
	if (record_new(&server->recovery, restoration->bundle, false, &publication.target->record,
	               error) < 0) {
		names_abandon(&server->names, &publication);
		return -1;
	}

	publication.edition->version = restoration->head.version;
	publication.edition->id = restoration->head.edition;
	catalogue_keep(&server->recovery.catalogue, &publication.target->record->extent, reader);
	names_commit(&publication);
	return 0;
}

static int restore_record(void *context, struct record_reader *reader, struct error *error)
{
	struct restoration *restoration = context;
	struct server *server = restoration->server;
	struct extent dropped;
	int r;

	restoration->name.chars[0] = '\0';
	restoration->head.version = 0;
	restoration->bundle = NULL;
	restoration->heap = NULL;
	restoration->awaits_entry = false;
	r = read_items(restoration, reader, error) < 0 ? -1 : publish(restoration, reader, error);
	bundle_unref(restoration->bundle);
	if (r == 0)
		return 0;
	if (error->code == ERROR_OUT_OF_MEMORY || error->code == ERROR_LIMIT)
		return error_prefix(error, "cannot restore %s",
		                    text_quote(restoration->name.chars).chars);

	log_warning("dropped %s, version %" PRIu64 ": %s",
	            text_quote(restoration->name.chars).chars, restoration->head.version,
	            error->message);
	catalogue_keep(&server->recovery.catalogue, &dropped, reader);
	catalogue_erase(&server->recovery.catalogue, &dropped, restoration->head.version);
	return 0;
}

/* What only dropped names had is freed here. */
static void restoration_deinit(struct restoration *restoration)
{
	struct known *known;

	while ((known = table_first(&restoration->segments))) {
		table_remove(&restoration->segments, &known->link);
		allocator_release(known->hold, 0);
		free(known);
	}
	while ((known = table_first(&restoration->storages))) {
		table_remove(&restoration->storages, &known->link);
		tensor_unref(known->bytes);
		free(known);
	}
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
		highest = MAX(highest, name->edition->version);
	return highest;
}

int restore_names(struct server *server, struct inheritance *inheritance, struct error *error)
{
	struct restoration restoration = { .server = server };
	struct recovery *recovery = &server->recovery;
	int r;

	version_file_init(&recovery->version_file, &server->endpoint.address);
	if (recovery->keeper.capacity == 0) {
		log_info("names will not survive a restart: neither a supervisor nor systemd keeps "
		         "them");
		server->names.highest_deleted_version = recovery->version_file.highest;
		return 0;
	}
	if (keeper_inherit(&recovery->keeper, inheritance, error) < 0 ||
	    open_catalogue(recovery, error) < 0)
		return -1;

	r = catalogue_replay(&recovery->catalogue, restore_record, &restoration, error);
	restoration_deinit(&restoration);
	if (r < 0)
		return r;

	keeper_settle_inheritance(&recovery->keeper);
	server->names.highest_deleted_version = recovery->catalogue.header.highest_deleted_version;
	if (table_count(&server->names.table) > 0)
		log_info("restored %zu names, with %zu tensors", table_count(&server->names.table),
		         server->census.n_tensors);
	return version_file_raise(&recovery->version_file, highest_version(&server->names), error);
}
