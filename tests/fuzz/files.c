#include "tests/fuzz/files.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/files/checkpoint_open.h"
#include "client/files/format_table.h"
#include "client/files/ties.h"

void scratch_file_init(struct scratch_file *file, const char *name)
{
	char target[32];

	*file = (struct scratch_file){ fuzz_path(name), memfd_create(name, 0) };
	snprintf(target, sizeof(target), "/proc/self/fd/%d", file->fd);
	REQUIRE(file->fd >= 0 && symlink(target, file->path) == 0);
}

void scratch_file_set(const struct scratch_file *file, const void *bytes, size_t n_bytes)
{
	REQUIRE(pwrite(file->fd, bytes, n_bytes, 0) == (ssize_t)n_bytes);
	REQUIRE(ftruncate(file->fd, (off_t)n_bytes) == 0);
}

void scratch_file_put_number(const struct scratch_file *file, size_t offset, uint64_t number,
                             size_t n_bytes)
{
	number = htole64(number);
	REQUIRE(pwrite(file->fd, &number, n_bytes, (off_t)offset) == (ssize_t)n_bytes);
}

static void read_tensor(const struct checkpoint *checkpoint, const struct stored_tensor *tensor)
{
	const struct stored_tensor *twin = &checkpoint->contents.tensors[tensor->twin];
	void *bytes = malloc(MAX(twin->n_bytes, 1));
	struct layout layout;
	struct error error;

	REQUIRE(bytes && twin->twin == tensor->twin);
	layout_unpack(&tensor->layout, tensor->dims, &layout);
	REQUIRE(layout_count(&layout) * dtype_size(layout.dtype) == twin->n_bytes);
	REQUIRE_OK(layout_check_fits(&layout, twin->n_bytes, &error), &error);
	REQUIRE_OK(checkpoint_read(checkpoint, twin, 0, bytes, twin->n_bytes, &error), &error);
	free(bytes);
}

static void require_same(const struct contents *saved, const struct contents *listed)
{
	REQUIRE(listed->n_tensors == saved->n_tensors);
	for (size_t i = 0; i < saved->n_tensors; i++) {
		const struct stored_tensor *a = &saved->tensors[i], *b = &listed->tensors[i];

		REQUIRE(strcmp(a->key, b->key) == 0 && a->position == b->position);
		REQUIRE(a->layout.dtype == b->layout.dtype && a->layout.rank == b->layout.rank);
		for (unsigned k = 0; k < a->layout.rank; k++)
			REQUIRE(a->dims[k] == b->dims[k]);
	}
}

static void save_and_list(struct contents *contents, const struct scratch_file *copy)
{
	struct contents listed = { 0 };
	const struct format *format;
	struct header header;
	struct input input;
	struct error error;
	int64_t n_bytes;

	REQUIRE_OK(format_for_saving(copy->path, &format, &error), &error);
	if (format->lay_out(contents, &header, &error) < 0) {
		fuzz_check_error(&error);
		return;
	}

	n_bytes = (int64_t)header.n_bytes;
	for (size_t i = 0; i < contents->n_tensors; i++)
		n_bytes += contents->tensors[i].n_bytes;
	scratch_file_set(copy, header.bytes, header.n_bytes);
	REQUIRE(ftruncate(copy->fd, n_bytes) == 0);
	free(header.bytes);

	REQUIRE_OK(input_open(&input, copy->path, &error), &error);
	REQUIRE_OK(format->list(&input, &listed, &error), &error);
	require_same(contents, &listed);
	contents_deinit(&listed);
	input_close(&input);
}

void files_try(const struct scratch_file *file, const struct scratch_file *copy)
{
	size_t n_descriptors = fuzz_count_descriptors();
	struct checkpoint checkpoint = { 0 };
	struct meter meter;
	struct error error;

	meter_init(&meter, NULL, NULL);
	if (checkpoint_open(&checkpoint, file->path, NULL, &meter, &error) < 0 ||
	    ties_find(&checkpoint, &meter, &error) < 0) {
		fuzz_check_error(&error);
	} else {
		for (size_t i = 0; i < checkpoint.contents.n_tensors; i++)
			read_tensor(&checkpoint, &checkpoint.contents.tensors[i]);
		save_and_list(&checkpoint.contents, copy);
	}
	checkpoint_deinit(&checkpoint);
	REQUIRE(fuzz_count_descriptors() == n_descriptors);
}
