/* Building, reading and checking manifests. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "src/manifest/check.h"
#include "src/manifest/draft.h"
#include "tests/support/runner.h"

static struct error error;

/* Entry i has the key "i" and the shape [i, 3]. Each two share a storage. */
static int build(size_t count, const char *last_key, struct manifest *manifest, int *fd)
{
	struct manifest_segment segment = { .id = 9, .n_bytes = GIB, .is_written = true };
	struct manifest_placement placement = { calloc(count, sizeof(uint32_t)),
		                                calloc(count, sizeof(struct manifest_storage)),
		                                &segment, (count + 1) / 2, 1 };
	struct manifest_draft draft = { 0 };
	int r = manifest_draft_add_metadata(&draft, "k\0v", 4, &error);

	for (size_t i = 0; r == 0 && i < count; i++) {
		struct layout layout = { DTYPE_INT16,       2,        1,
			                 { (int64_t)i, 3 }, { 3, 1 }, LAYOUT_NEGATE };
		char key[24];

		snprintf(key, sizeof(key), "%zu", i);
		placement.storage_numbers[i] = (uint32_t)i / 2;
		placement.storages[i / 2] = (struct manifest_storage){ 100 + i / 2, 64 * KIB,
			                                               i / 2 * 64 * KIB, 0 };
		r = manifest_draft_add(&draft, i + 1 == count && last_key ? last_key : key, &layout,
		                       i % 3, &error);
	}
	if (r == 0)
		r = manifest_build(&draft, &placement, manifest, fd, &error);
	manifest_draft_deinit(&draft);
	free(placement.storage_numbers);
	free(placement.storages);
	return r;
}

TEST_LOOP(every_entry_is_found_as_it_was_added, 2)
{
	size_t count = _i ? 5000 : 5, number;
	struct manifest_storage storage;
	struct manifest_entry entry;
	struct manifest manifest;
	int fd;

	ck_assert_done(build(count, NULL, &manifest, &fd), error);
	ck_assert_int_eq(fd >= 0, _i);
	ck_assert_done(manifest_check(&manifest, NULL, &(size_t){ 0 }, &error), error);
	for (size_t i = 0; i < count; i += 1 + count / 100) {
		ck_assert_done(manifest_get_entry(&manifest, i, &entry, &error), error);
		ck_assert_done(manifest_get_storage(&manifest, entry.storage, &storage, &error),
		               error);
		ck_assert(manifest_find(&manifest, entry.key, &number) && number == i);
		ck_assert_uint_eq(strtoul(entry.key, NULL, 10), i);
		ck_assert(entry.writable == (i % 3 != 0) && entry.layout.flags == LAYOUT_NEGATE);
		ck_assert(entry.layout.shape[0] == (int64_t)i && entry.layout.offset == 1);
		ck_assert(storage.id == 100 + i / 2 && storage.offset == i / 2 * 64 * KIB);
	}
	ck_assert(!manifest_find(&manifest, "", &number));
	ck_assert_str_eq(manifest_metadata(&manifest) + 2, "v");
	manifest_deinit(&manifest);
	close(fd);
}

TEST(a_key_that_is_there_twice_is_refused)
{
	struct manifest manifest;
	int fd;

	ck_assert_int_lt(build(9, "4", &manifest, &fd), 0);
	ck_assert_str_eq(error.message, "the key '4' is there twice");
}

TEST(damage_is_found_by_the_check)
{
	struct manifest sound = { 0 }, damaged;
	char bytes[1024];
	int fd;

	ck_assert_done(build(4, NULL, &sound, &fd), error);
	if (!sound.bytes)
		abort();
	const struct {
		size_t place;
		char value;
		const char *cause;
	} faults[] = {
		{ 0, 'T', "its first bytes" },
		{ offsetof(struct manifest_header, format), 2, "upgrade" },
		{ offsetof(struct manifest_header, n_entries), 5, "its sizes" },
		{ sound.at.rows + 3, 1, "an entry" },
		{ sound.at.rows + 4, 1, "its numbering" },
		{ sound.at.storage_bytes + 2, 0, "a storage" },
		{ sound.at.records, '1', "its index" },
		{ sound.at.records, '\xff', "a key" },
		{ sound.at.records + 2, 99, "an entry" },
		{ sound.at.metadata + 1, 'x', "not pairs" },
		{ sound.at.places - 1, 0, "a segment" },
		{ sound.at.places + 15, 1, "a storage" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		memcpy(bytes, sound.bytes, sound.n_bytes);
		bytes[faults[i].place] = faults[i].value;
		if (manifest_init_copy(&damaged, bytes, sound.n_bytes, &error) == 0) {
			ck_assert_msg(manifest_check(&damaged, NULL, &(size_t){ 0 }, &error) < 0,
			              "fault %zu", i);
			manifest_deinit(&damaged);
		}
		ck_assert_contains(error.message, faults[i].cause);
	}
	manifest_deinit(&sound);
}

TEST(a_file_that_could_change_is_refused)
{
	int fd = memfd_create("unsealed", MFD_ALLOW_SEALING);
	struct manifest manifest;

	ck_assert_int_eq(ftruncate(fd, 4096), 0);
	ck_assert_int_lt(manifest_init_file(&manifest, fd, &error), 0);
	ck_assert_contains(error.message, "not sealed");
	close(fd);
}
