/*
 * The file has no name while it is written, so even a process that is killed leaves nothing. A file
 * system without O_TMPFILE, such as NFS, gets a hidden name for that time instead.
 */
#include "client/files/replacement.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/text.h"

#define WRITEBACK_BYTES (32 * MIB)

struct replacement {
	const char *path;
	char *folder; /* ends in a slash */
	char *hidden_path;
	bool has_hidden_path;
	int fd;
	size_t n_unsent_bytes;
};

static int choose_paths(struct replacement *replacement, struct error *error)
{
	const char *slash = strrchr(replacement->path, '/');
	uint64_t random;
	char *hidden;

	if (getrandom(&random, sizeof(random), 0) < 0)
		return error_errno(error, errno, "getrandom failed");

	replacement->folder = slash ? strndup(replacement->path, slash + 1 - replacement->path)
	                            : strdup("./");
	if (!replacement->folder ||
	    asprintf(&hidden, "%s.tcopy-%016" PRIx64, replacement->folder, random) < 0)
		return error_no_memory(error);

	replacement->hidden_path = hidden;
	return 0;
}

/*
 * Only root can give a file away, and others only to a group of theirs. If the group has to change,
 * the new one gets the permissions of everyone else. Where fchmod() fails, the file stays private.
 */
static void inherit_access(int fd, const struct stat *old)
{
	mode_t mode = old->st_mode & 0777;

	if (fchown(fd, old->st_uid, old->st_gid) < 0 && fchown(fd, (uid_t)-1, old->st_gid) < 0)
		mode = (mode & 0707) | (mode & 07) << 3;
	fchmod(fd, mode);
}

static int create_file(struct replacement *replacement, struct error *error)
{
	struct stat old;
	bool exists = stat(replacement->path, &old) == 0;
	mode_t mode = exists ? 0600 : 0666;

	if (!exists && errno == ENAMETOOLONG)
		return error_errno(error, errno, "no file can have that name");
	if (exists && !S_ISREG(old.st_mode))
		return error_set(error, ERROR_INVALID_ARGUMENT, "it is %s",
		                 S_ISDIR(old.st_mode) ? "a folder" : "not a regular file");

	replacement->fd = open(replacement->folder, O_WRONLY | O_CLOEXEC | O_TMPFILE, mode);
	if (replacement->fd < 0 && errno == EOPNOTSUPP) {
		replacement->fd = open(replacement->hidden_path,
		                       O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, mode);
		replacement->has_hidden_path = replacement->fd >= 0;
	}
	if (replacement->fd < 0)
		return error_errno(error, errno, "no file can be made in %s",
		                   text_quote(replacement->folder).chars);

	if (exists)
		inherit_access(replacement->fd, &old);
	return 0;
}

int replacement_new(const char *path, int64_t n_bytes, struct replacement **replacementp,
                    struct error *error)
{
	struct replacement *replacement = malloc(sizeof(*replacement));
	int r;

	if (!replacement)
		return error_no_memory(error);
	*replacement = (struct replacement){ .path = path, .fd = -1 };

	r = choose_paths(replacement, error);
	if (r == 0)
		r = create_file(replacement, error);
	if (r == 0 && TEMP_FAILURE_RETRY(fallocate(replacement->fd, 0, 0, n_bytes)) < 0 &&
	    errno != EOPNOTSUPP)
		r = error_errno(error, errno, "it needs %s", text_size(n_bytes).chars);
	if (r < 0) {
		replacement_free(replacement);
		return r;
	}

	*replacementp = replacement;
	return 0;
}

void replacement_free(struct replacement *replacement)
{
	if (!replacement)
		return;

	if (replacement->fd >= 0)
		close(replacement->fd);
	if (replacement->has_hidden_path)
		unlink(replacement->hidden_path);
	free(replacement->hidden_path);
	free(replacement->folder);
	free(replacement);
}

int replacement_append(struct replacement *replacement, const void *bytes, size_t n_bytes,
                       struct error *error)
{
	for (size_t done = 0; done < n_bytes;) {
		ssize_t n = TEMP_FAILURE_RETRY(
			write(replacement->fd, (const char *)bytes + done, n_bytes - done));

		if (n < 0)
			return error_errno(error, errno, "writing failed");
		done += n;
	}

	/* The disk works while the next bytes are fetched. Any failure shows in the flush. */
	replacement->n_unsent_bytes += n_bytes;
	if (replacement->n_unsent_bytes >= WRITEBACK_BYTES) {
		sync_file_range(replacement->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
		replacement->n_unsent_bytes = 0;
	}
	return 0;
}

int replacement_flush(struct replacement *replacement, struct error *error)
{
	return fsync(replacement->fd) < 0 ? error_errno(error, errno, "writing failed") : 0;
}

int replacement_commit(struct replacement *replacement, struct error *error)
{
	struct text self = { "" };

	/* linkat() cannot replace a file, so the way leads over the hidden name. */
	text_append(&self, "/proc/self/fd/%d", replacement->fd);
	if (!replacement->has_hidden_path &&
	    linkat(AT_FDCWD, self.chars, AT_FDCWD, replacement->hidden_path, AT_SYMLINK_FOLLOW) < 0)
		return error_errno(error, errno, "linking the new file from %s failed", self.chars);
	replacement->has_hidden_path = true;

	if (rename(replacement->hidden_path, replacement->path) < 0)
		return error_errno(error, errno, "the new file cannot take that name");
	replacement->has_hidden_path = false;
	return 0;
}
