/*
 * The first byte says how many damages end the input, each a place of two bytes and a value. The
 * rest lists the entries of a manifest, which is built and then damaged. With none, the input is
 * the manifest itself. No read leaves its bytes, and none fails once the whole has passed its
 * check.
 */
#include <stdlib.h>

#include "src/manifest/check.h"
#include "src/manifest/draft.h"
#include "tests/fuzz/fuzz.h"

#define ENTRY_BYTES 8
#define MAX_ENTRIES 32

static void read_all(const struct manifest *manifest)
{
	struct error error;
	bool is_sound = manifest_check(manifest, NULL, &(size_t){ 0 }, &error) == 0;

	if (!is_sound)
		fuzz_check_error(&error);
	for (size_t i = 0; i < manifest->header.n_entries; i++) {
		const char *key = manifest_key(manifest, i);
		struct manifest_storage storage;
		struct manifest_entry entry;
		size_t found = SIZE_MAX;

		if (key)
			manifest_find(manifest, key, &found);
		if (manifest_get_entry(manifest, i, &entry, &error) < 0 ||
		    manifest_get_storage(manifest, entry.storage, &storage, &error) < 0) {
			REQUIRE(!is_sound);
			fuzz_check_error(&error);
			continue;
		}
		REQUIRE(key && key == entry.key && (found == i || !is_sound));
		REQUIRE(manifest_record_is_writable(key) == entry.writable);
		REQUIRE_OK(layout_check_fits(&entry.layout, storage.n_bytes, &error), &error);
		REQUIRE(storage.offset + storage.n_bytes <=
		        manifest_segments(manifest)[storage.segment].n_bytes);
	}
}

static void read_bytes(const void *bytes, size_t n_bytes)
{
	struct manifest manifest;
	struct error error;

	if (manifest_init_copy(&manifest, bytes, n_bytes, &error) < 0) {
		fuzz_check_error(&error);
		return;
	}
	read_all(&manifest);
	manifest_deinit(&manifest);
}

static void add_entry(struct manifest_draft *draft, struct manifest_placement *placement,
                      const uint8_t *bytes)
{
	char key[] = { (char)('0' + draft->n_entries), (char)(bytes[0] & 0x7f), '\0' };
	int64_t shape[] = { bytes[1], bytes[2] % 4, 1 };
	size_t number = MIN(bytes[3], placement->n_storages);
	struct layout layout;
	struct error error;

	if (layout_init(&layout, bytes[4] % 32, bytes[5] % 4, shape, NULL, bytes[6], &error) < 0)
		return;
	if (number == placement->n_storages)
		placement->storages[placement->n_storages++] =
			(struct manifest_storage){ 1 + number, 32 * KIB, 32 * KIB * number, 0 };
	placement->storage_numbers[draft->n_entries] = (uint32_t)number;
	placement->n_segments = 1;
	REQUIRE_OK(manifest_draft_add(draft, key, &layout, bytes[7] & 1, &error), &error);
}

static void build(const uint8_t *input, size_t n_bytes, struct manifest *manifest)
{
	struct manifest_segment segment = { .id = 1, .n_bytes = 2 * MIB, .is_written = true };
	struct manifest_storage storages[MAX_ENTRIES];
	uint32_t numbers[MAX_ENTRIES];
	struct manifest_placement placement = { numbers, storages, &segment, 0, 0 };
	struct manifest_draft draft = { 0 };
	struct error error;
	int fd;

	for (size_t i = 0; i < MIN(n_bytes / ENTRY_BYTES, MAX_ENTRIES); i++)
		add_entry(&draft, &placement, input + ENTRY_BYTES * i);
	REQUIRE_OK(manifest_draft_add_metadata(&draft, "k\0v", 4, &error), &error);
	REQUIRE_OK(manifest_build(&draft, &placement, manifest, &fd, &error), &error);
	REQUIRE_OK(manifest_check(manifest, NULL, &(size_t){ 0 }, &error), &error);
	manifest_draft_deinit(&draft);
}

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t n_bytes)
{
	size_t n_damage_bytes = n_bytes > 0 ? MIN(3 * (size_t)(input[0] % 16), n_bytes - 1) : 0;
	struct manifest manifest;

	if (n_damage_bytes == 0) {
		read_bytes(input + (n_bytes > 0), n_bytes - (n_bytes > 0));
		return 0;
	}

	build(input + 1, n_bytes - 1 - n_damage_bytes, &manifest);
	for (const uint8_t *damage = input + n_bytes - n_damage_bytes;
	     damage + 3 <= input + n_bytes; damage += 3)
		((uint8_t *)manifest.bytes)[(damage[0] + 256U * damage[1]) % manifest.n_bytes] =
			damage[2];
	read_bytes(manifest.bytes, manifest.n_bytes);
	manifest_deinit(&manifest);
	return 0;
}
