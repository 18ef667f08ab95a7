/* The file that makes a name persistent. Replacing or removing it is the step that takes effect. */
#pragma once

#include "daemon/disk/stored.h"
#include "daemon/work/waiter.h"

struct name_facts {
	const char *name, *source, *first_source;
	uint64_t version, edition;
	uid_t owner;
	unsigned evict; /* as the protocol numbers it */
	struct stored *stored;
};

/* It blocks. Free the facts, which are one block, after their stored bundle's reference. */
int name_file_read(struct folder *folder, struct name_key key, struct name_facts **factsp,
                   struct error *error);

/* What a name's file holds, as bytes. No bytes stand for no file. */
struct name_body {
	uint8_t *bytes;
	size_t n_bytes;
};

/* The caller sets the first part, zeroes the rest, and keeps what it points at. */
struct name_write {
	struct folder *folder;
	const char *name;
	bool replaces_damaged;
	struct waiter
		*waiter; /* is done later, once the change is on disk for good, or has failed */

	/* After a failure: the file may have changed all the same. */
	bool is_in_doubt;
	bool was_in_doubt; /* so the previous bytes are known, and not read */
	struct name_body body, previous;
	struct job job;
};

/* NULL removes the file. If this fails, the waiter is not done. */
int name_write_start(struct name_write *write, const struct name_facts *facts, struct error *error);
/* After a success, puts back what was there. */
void name_write_undo(struct name_write *write);
void name_write_deinit(struct name_write *write);

/*
 * Whether a change that failed may be in the name's file, as the disk would not take it back. That
 * lasts until a write succeeds, so the name's next change needs one. Accepts no folder.
 */
bool name_file_is_in_doubt(const struct folder *folder, const char *name);
/* Tries once more to take those back, and forgets them. It blocks: it is for a daemon's end. */
void name_files_settle(struct folder *folder);
