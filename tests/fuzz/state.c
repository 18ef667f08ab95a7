/*
 * A daemon starts on a state folder that the steps have written, and opens each name. A name is
 * refused, or has exactly the bytes that were summed; and then it survives a write-back, an
 * eviction and a restart. The checksums are made after the damage to an index, so that it is read.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/disk/chunk.h"
#include "daemon/tiers/ascent.h"
#include "daemon/tiers/descent.h"
#include "proto/arena.h"
#include "proto/state.pb-c.h"
#include "proto/wire.h"
#include "src/manifest/draft.h"
#include "tests/fuzz/service.h"
#include "tests/fuzz/steps.h"

#define N_FILES 2
#define N_SEGMENTS 2
#define MAX_ENTRIES 16
#define MAX_NAMES 3
#define MAX_STORAGE_BYTES (2 * CHUNK_BYTES)
#define MAX_FILE_BYTES (4 * CHUNK_BYTES)
#define MAX_INDEX_BYTES (16 * KIB)

/* A step's control byte. A damage is an offset's two bytes, and bytes to put there. */
#define KIND_BITS 0x07
enum kind {
	NAME,          /* a Name, in whose contents the true numbers take the place of zeros */
	NAME_AS_IT_IS, /* whether or not it is a message */
	ENTRY,         /* a struct entry_step, of the one bundle that all the names have */
	DAMAGE_TO_INDEX,
	DAMAGE_TO_DATA, /* these three come after the checksums */
	DAMAGE_TO_NAME,
	CUT_OF_DATA,
};

struct entry_step {
	uint8_t storage, n_rows, dtype, rank, writable;
	uint8_t place; /* bit 0 is its segment, and bit 4 puts it in the first file */
	uint8_t scale; /* a new storage has at least n_rows << scale bytes */
	char key;
};

struct image {
	uint8_t bytes[MAX_FILE_BYTES + MAX_INDEX_BYTES];
	size_t n_bytes;
};

static struct {
	const uint8_t *input;
	size_t n_input_bytes;
	uint8_t noise[MAX_FILE_BYTES];
	struct image files[N_FILES];
	struct index_row rows[MAX_INDEX_BYTES / sizeof(struct index_row)];
	Tcopy__State__Contents truth;
	unsigned n_files; /* in the first name, whose last is always files[N_FILES - 1] */
} made;

struct cursor {
	size_t n_taken;
	struct step step;
};

static bool take(struct cursor *cursor, enum kind kind)
{
	const uint8_t *input = made.input + cursor->n_taken;
	size_t n_bytes = made.n_input_bytes - cursor->n_taken;

	while (step_take(&input, &n_bytes, &cursor->step)) {
		cursor->n_taken = (size_t)(input - made.input);
		if ((cursor->step.control & KIND_BITS) == kind)
			return true;
	}
	return false;
}

static void damage(uint8_t *bytes, size_t *n_bytes, enum kind kind)
{
	for (struct cursor at = { 0 }; *n_bytes > 0 && take(&at, kind);) {
		size_t offset;

		if (at.step.n_bytes <= 2)
			continue;
		offset = (at.step.bytes[0] + 256U * at.step.bytes[1]) % *n_bytes;
		if (kind == CUT_OF_DATA)
			*n_bytes = offset;
		else
			memcpy(bytes + offset, at.step.bytes + 2,
			       MIN(at.step.n_bytes - 2, *n_bytes - offset));
	}
}

static void put_header(struct image *image, const char *magic, size_t n_body_bytes)
{
	struct file_header header = { "", STATE_FORMAT, (uint32_t)n_body_bytes,
		                      checksum(image->bytes + sizeof(header), n_body_bytes, 0) };

	memcpy(header.magic, magic, sizeof(header.magic));
	memcpy(image->bytes, &header, sizeof(header));
	image->n_bytes = sizeof(header) + n_body_bytes;
}

static bool add_storage(struct manifest_placement *placement, const struct entry_step *entry,
                        const struct layout *layout)
{
	size_t number = placement->n_storages;
	size_t which = entry->place & 0x10 && made.n_files > 1 ? 0 : N_FILES - 1;
	uint64_t n_bytes = (uint64_t)entry->n_rows << entry->scale % 16;
	uint32_t segment = MIN(entry->place & 1U, (uint32_t)placement->n_segments);
	struct image *file = &made.files[which];
	size_t offset = align_up(file->n_bytes, RANGE_ALIGNMENT);
	struct error error;

	while (n_bytes <= MAX_STORAGE_BYTES && layout_check_fits(layout, n_bytes, &error) < 0)
		n_bytes = 2 * n_bytes + 16;
	if (n_bytes > MAX_STORAGE_BYTES || offset + n_bytes > MAX_FILE_BYTES)
		return false;

	memcpy(file->bytes + file->n_bytes, made.noise + file->n_bytes,
	       offset + n_bytes - file->n_bytes);
	file->n_bytes = offset + n_bytes;
	made.rows[number] = (struct index_row){ offset, 0, which == 0 ? 0 : made.n_files - 1 };
	made.truth.bytes += n_bytes;
	placement->storages[placement->n_storages++] = (struct manifest_storage){
		1 + number, n_bytes, MAX_STORAGE_BYTES * number, segment
	};
	placement->n_segments = MAX(placement->n_segments, segment + 1);
	return true;
}

static void add_entry(struct manifest_draft *draft, struct manifest_placement *placement,
                      const struct entry_step *entry)
{
	char key[] = { (char)('0' + draft->n_entries), (char)(entry->key & 0x7f), '\0' };
	size_t number = MIN(entry->storage, placement->n_storages);
	struct layout layout;
	struct error error;

	if (layout_init(&layout, entry->dtype % 32, entry->rank % 4,
	                (int64_t[]){ entry->n_rows, 2, 1 }, NULL, 0, &error) < 0 ||
	    (number == placement->n_storages && !add_storage(placement, entry, &layout)))
		return;
	placement->storage_numbers[draft->n_entries] = (uint32_t)number;
	REQUIRE_OK(manifest_draft_add(draft, key, &layout, entry->writable & 1, &error), &error);
}

static void build_manifest(struct manifest *manifest)
{
	struct manifest_segment segments[N_SEGMENTS] = {
		{ .id = 1, .n_bytes = MAX_ENTRIES * MAX_STORAGE_BYTES, .is_written = true },
		{ .id = 2, .n_bytes = MAX_ENTRIES * MAX_STORAGE_BYTES, .is_written = true },
	};
	struct manifest_storage storages[MAX_ENTRIES];
	uint32_t numbers[MAX_ENTRIES];
	struct manifest_placement placement = { numbers, storages, segments, 0, 0 };
	struct manifest_draft draft = { 0 };
	struct error error;
	int fd;

	for (struct cursor at = { 0 }; draft.n_entries < MAX_ENTRIES && take(&at, ENTRY);)
		if (at.step.n_bytes >= sizeof(struct entry_step))
			add_entry(&draft, &placement, (const void *)at.step.bytes);
	REQUIRE_OK(manifest_draft_add_metadata(&draft, "k\0v", 4, &error), &error);
	REQUIRE_OK(manifest_build(&draft, &placement, manifest, &fd, &error), &error);
	manifest_draft_deinit(&draft);
}

/* NULL if it lies outside the storages. */
static const uint8_t *find_bytes(const struct index_row *row, uint64_t n_bytes)
{
	const struct image *file = &made.files[row->file + 1 < made.n_files ? 0 : N_FILES - 1];
	uint64_t end = file == made.files ? file->n_bytes : made.truth.index_offset;

	return row->offset <= end && n_bytes <= end - row->offset ? file->bytes + row->offset
	                                                          : NULL;
}

/* As proto/state.proto says, by what the damaged index says of them. */
static void sum_storages(uint8_t *index, size_t n_index_bytes)
{
	size_t start = align_up(made.truth.manifest_bytes, 8);
	struct manifest manifest;
	struct error error;

	if (manifest_init_copy(&manifest, index, made.truth.manifest_bytes, &error) < 0)
		return;
	for (size_t i = 0; i < MIN(manifest.header.n_storages,
	                           (n_index_bytes - start) / sizeof(struct index_row));
	     i++) {
		uint64_t n_bytes = manifest_storage_bytes(&manifest)[i];
		struct index_row *row = &made.rows[i];
		const uint8_t *bytes;

		memcpy(row, index + start + i * sizeof(*row), sizeof(*row));
		bytes = find_bytes(row, n_bytes);
		row->checksum = 0;
		for (uint64_t at = 0; bytes && at < n_bytes; at += CHUNK_BYTES)
			row->checksum += checksum(bytes + at, MIN(n_bytes - at, CHUNK_BYTES),
			                          at / CHUNK_BYTES);
		memcpy(index + start + i * sizeof(*row), row, sizeof(*row));
	}
	manifest_deinit(&manifest);
}

static void make_data(void)
{
	struct image *last = &made.files[N_FILES - 1];
	struct manifest manifest;
	struct index_row *rows;
	size_t n_bytes;
	uint8_t *index;

	tcopy__state__contents__init(&made.truth);
	for (size_t i = 0; i < N_FILES; i++)
		put_header(&made.files[i], MAGIC_DATA, 0);
	build_manifest(&manifest);
	made.truth.index_offset = last->n_bytes;
	made.truth.manifest_bytes = manifest.n_bytes;
	made.truth.tensors = manifest.header.n_entries;

	n_bytes = index_count_bytes(&manifest);
	index = (uint8_t *)index_begin(&manifest, (uint8_t[N_SEGMENTS]){ 0, 1 }, &rows);
	REQUIRE(index && n_bytes <= MAX_INDEX_BYTES);
	memcpy(rows, made.rows, manifest.header.n_storages * sizeof(*rows));
	damage(index, &n_bytes, DAMAGE_TO_INDEX);
	sum_storages(index, n_bytes);
	made.truth.index_checksum = checksum(index, n_bytes, 0);
	memcpy(last->bytes + last->n_bytes, index, n_bytes);
	last->n_bytes += n_bytes;
	free(index);
	manifest_deinit(&manifest);
}

static void write_data_file(struct name_key key, uint64_t id, const struct image *image)
{
	static struct image copy;

	memcpy(copy.bytes, image->bytes, copy.n_bytes = image->n_bytes);
	damage(copy.bytes, &copy.n_bytes, DAMAGE_TO_DATA);
	damage(copy.bytes, &copy.n_bytes, CUT_OF_DATA);
	service_write_file(file_name_of_data(key, id).chars, copy.bytes, copy.n_bytes);
}

static void complete(Tcopy__State__Contents *contents, struct name_key key)
{
	contents->index_checksum = made.truth.index_checksum;
	contents->index_offset = contents->index_offset ?: made.truth.index_offset;
	contents->manifest_bytes = contents->manifest_bytes ?: made.truth.manifest_bytes;
	contents->tensors = contents->tensors ?: made.truth.tensors;
	contents->bytes = contents->bytes ?: made.truth.bytes;
	for (size_t i = 0; i < contents->n_files; i++) {
		const struct image *image =
			&made.files[i + 1 < contents->n_files ? 0 : N_FILES - 1];

		contents->files[i]->bytes = contents->files[i]->bytes ?: image->n_bytes;
		write_data_file(key, contents->files[i]->id, image);
	}
}

static Tcopy__State__Name *decode(const struct step *step, struct arena *arena)
{
	struct error error;

	return arena_decode(arena, &tcopy__state__name__descriptor, step->bytes, step->n_bytes,
	                    &error);
}

static void write_name(const struct step *step, struct arena *arena)
{
	static struct image file;
	uint8_t *body = file.bytes + sizeof(struct file_header);
	Tcopy__State__Name *message = decode(step, arena);
	struct name_key key = name_key_of("m");
	size_t n_bytes = step->n_bytes;
	struct wire_text name;
	struct error error;

	if (message && wire_to_name(message->name, &name, &error) == 0)
		key = name_key_of(name.chars);
	memcpy(body, step->bytes, n_bytes);
	if (message && message->contents && (step->control & KIND_BITS) == NAME) {
		complete(message->contents, key);
		n_bytes = protobuf_c_message_pack(&message->base, body);
	}
	put_header(&file, MAGIC_NAME, n_bytes);
	damage(file.bytes, &file.n_bytes, DAMAGE_TO_NAME);
	service_write_file(file_name_of_key(key, "name").chars, file.bytes, file.n_bytes);
}

static void write_folder(void)
{
	struct arena arena = { 0 };
	struct cursor at = { 0 };
	const Tcopy__State__Name *first = take(&at, NAME) ? decode(&at.step, &arena) : NULL;

	made.n_files = first && first->contents ? (unsigned)MAX(first->contents->n_files, 1) : 1;
	make_data();
	for (enum kind kind = NAME; kind <= NAME_AS_IT_IS; kind++) {
		at = (struct cursor){ 0 };
		for (int i = 0; i < MAX_NAMES && take(&at, kind); i++)
			write_name(&at.step, &arena);
	}
	arena_deinit(&arena);
}

static void on_moved(struct waiter *waiter UNUSED, const struct error *failure)
{
	if (failure)
		fuzz_check_error(failure);
}

static void settle(struct service *service)
{
	while (service_turn(service) || !tiers_are_idle(&service->server->daemon.tiers))
		;
}

/* Returns whether it is in memory. */
static bool fetch(struct service *service, struct name *name)
{
	struct waiter waiter = { .done = on_moved };

	ascent_start(&service->server->daemon.tiers.movers, name, "for an open");
	if (name->version->move)
		DL_APPEND(name->version->move->waiters, &waiter);
	settle(service);
	return name->bundle != NULL;
}

static void check_bytes(const struct bundle *bundle)
{
	for (size_t i = 0; i < bundle_count(bundle); i++) {
		const struct storage *storage = placement_at(&bundle->placement, i);
		const struct index_row *row =
			&made.rows[manifest_rows(&bundle->manifest)[i].storage];
		const uint8_t *bytes = find_bytes(row, storage->n_bytes);

		REQUIRE(storage->n_bytes == 0 ||
		        (bytes && memcmp((const void *)range_address(storage->range), bytes,
		                         storage->n_bytes) == 0));
	}
}

/* Without an epoch, the eviction compares every storage with its file. */
static void try_name(struct service *service, struct name *name)
{
	struct waiter waiter = { .done = on_moved };

	if (!fetch(service, name))
		return;
	check_bytes(name->bundle);

	name->stored->epoch = 0;
	descent_start(&service->server->daemon.tiers.movers, name,
	              (struct descent){ TIER_DISK, TIER_HOME, "on request" }, &waiter);
	settle(service);
	REQUIRE(!name->bundle && fetch(service, name));
	check_bytes(name->bundle);
}

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	for (size_t i = 0; i < sizeof(made.noise); i++)
		made.noise[i] = (uint8_t)checksum(&i, sizeof(i), 0);
	service_prepare();
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t n_bytes, size_t max_bytes, unsigned seed)
{
	if (seed % 4 == 0)
		return LLVMFuzzerMutate(input, n_bytes, max_bytes);
	return steps_mutate(&tcopy__state__name__descriptor, input, n_bytes, max_bytes, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t n_bytes)
{
	struct service service;
	struct error error;
	struct store *store;

	made.input = input;
	made.n_input_bytes = n_bytes;
	write_folder();
	service_init(&service);
	REQUIRE_OK(service_start(&service, &error), &error);

	store = &service.server->daemon.store;
	for (struct name *name = table_first(&store->names.table); name;
	     name = table_next(&name->link))
		try_name(&service, name);
	if (table_count(&store->names.table) > 0)
		service_restart(&service);
	service_deinit(&service);
	return 0;
}
