#include "daemon/disk/stored.h"

#include <stdlib.h>

int stored_new(struct folder *folder, size_t max_files, struct stored **storedp,
               struct error *error)
{
	struct stored *stored = calloc(1, sizeof(*stored) + max_files * sizeof(struct data_file *));

	if (!stored)
		return error_no_memory(error);

	stored->folder = folder;
	*storedp = stored_ref(stored);
	return 0;
}

struct stored *stored_ref(struct stored *stored)
{
	if (stored)
		stored->n_refs++;
	return stored;
}

void stored_unref(struct stored *stored)
{
	if (!stored || --stored->n_refs > 0)
		return;

	for (size_t i = 0; i < stored->n_files; i++)
		data_file_unref(stored->folder, stored->files[i]);
	homes_deinit(&stored->homes);
	free(stored);
}

uint64_t stored_count_file_bytes(const struct stored *stored)
{
	uint64_t n_bytes = 0;

	for (size_t i = 0; stored && i < stored->n_files; i++)
		n_bytes += stored->files[i]->n_bytes;
	return n_bytes;
}

int stored_check_access(const struct stored *stored, const struct credentials *user, bool writable,
                        struct error *error)
{
	for (size_t i = 0; i < stored->homes.count; i++) {
		const struct home *home = &stored->homes.list[i];

		if (ownership_check(&home->ownership, user, writable && home->is_written, error) <
		    0)
			return -1;
	}
	return 0;
}
