#include "daemon/disk/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/log.h"
#include "src/base/text.h"

#define HEX "%016" PRIx64

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the files' numbers are the machine's");

struct file_name file_name_of_key(struct name_key key, const char *suffix)
{
	struct file_name name;

	snprintf(name.chars, sizeof(name.chars), HEX HEX ".%s", key.high, key.low, suffix);
	return name;
}

struct file_name file_name_of_data(struct name_key key, uint64_t id)
{
	struct file_name name;

	snprintf(name.chars, sizeof(name.chars), HEX HEX "." HEX ".data", key.high, key.low, id);
	return name;
}

static uint64_t parse_word(const char *digits)
{
	char word[17] = "";

	memcpy(word, digits, 16);
	return strtoull(word, NULL, 16);
}

const char *file_name_parse(const char *name, struct name_key *key, uint64_t *id)
{
	static const char digits[] = "0123456789abcdef";

	if (strspn(name, digits) != 32 || name[32] != '.')
		return NULL;

	*key = (struct name_key){ parse_word(name), parse_word(name + 16) };
	name += 33;
	if (strcmp(name, "name") == 0 || strcmp(name, "new") == 0)
		return name;
	if (strspn(name, digits) != 16 || strcmp(name + 16, ".data") != 0)
		return NULL;
	*id = parse_word(name);
	return "data";
}

int file_refuse(const struct file *file, const char *action, int number, struct error *error)
{
	error_errno(error, number, "cannot %s %s/%s", action, file->directory->path,
	            file->name.chars);
	/* It is the daemon that lacks the permission, and not its client. */
	if (error->code == ERROR_PERMISSION_DENIED)
		error->code = ERROR_SYSTEM;
	return -1;
}

int file_refuse_as_damaged(const struct file *file, const char *how, struct error *error)
{
	return error_set(error, ERROR_INVALID_ARGUMENT, "%s/%s is damaged: %s",
	                 file->directory->path, file->name.chars, how);
}

int file_open(struct file *file, const struct directory *directory, struct file_name name,
              int flags, struct error *error)
{
	struct stat status;

	*file = (struct file){ directory, name, -1 };
	file->fd = openat(directory->fd, name.chars,
	                  flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		return file_refuse(file, flags & O_CREAT ? "make" : "open", errno, error);
	if (!S_ISREG(status.st_mode) || status.st_uid != geteuid())
		return error_set(error, ERROR_SYSTEM,
		                 "%s/%s is not a plain file of the daemon's user", directory->path,
		                 name.chars);
	return 0;
}

void file_close(struct file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
}

int file_size(const struct file *file, uint64_t *n_bytes, struct error *error)
{
	struct stat status;

	if (fstat(file->fd, &status) < 0)
		return file_refuse(file, "read", errno, error);
	*n_bytes = (uint64_t)status.st_size;
	return 0;
}

int file_read(const struct file *file, void *bytes, size_t n_bytes, uint64_t offset,
              struct error *error)
{
	for (size_t n_done = 0; n_done < n_bytes;) {
		ssize_t n_read = pread(file->fd, (char *)bytes + n_done, n_bytes - n_done,
		                       (off_t)(offset + n_done));

		if (n_read < 0)
			return file_refuse(file, "read", errno, error);
		if (n_read == 0)
			return file_refuse_as_damaged(file, "it is cut short", error);
		n_done += (size_t)n_read;
	}
	return 0;
}

int file_write(const struct file *file, const void *bytes, size_t n_bytes, uint64_t offset,
               struct error *error)
{
	for (size_t n_done = 0; n_done < n_bytes;) {
		ssize_t n_written = pwrite(file->fd, (const char *)bytes + n_done, n_bytes - n_done,
		                           (off_t)(offset + n_done));

		if (n_written <= 0)
			return file_refuse(file, "write", n_written < 0 ? errno : ENOSPC, error);
		n_done += (size_t)n_written;
	}
	return 0;
}

int file_sync(const struct file *file, struct error *error)
{
	return fdatasync(file->fd) < 0 ? file_refuse(file, "write", errno, error) : 0;
}

int directory_sync(const struct directory *directory, struct error *error)
{
	return fsync(directory->fd) < 0
	               ? error_errno(error, errno, "cannot write to %s", directory->path)
	               : 0;
}

static int read_header(const struct file *file, const char *magic, struct file_header *header,
                       struct error *error)
{
	if (file_read(file, header, sizeof(*header), 0, error) < 0)
		return -1;
	if (memcmp(header->magic, magic, sizeof(header->magic)) != 0 || header->format == 0)
		return file_refuse_as_damaged(file, "its first bytes are wrong", error);
	if (header->format > STATE_FORMAT)
		return error_set(
			error, ERROR_UNSUPPORTED,
			"%s/%s has format %u, from a newer release, and tcopyd %s reads up to "
			"%d: upgrade it. The file is left as it is",
			file->directory->path, file->name.chars, header->format, PACKAGE_VERSION,
			STATE_FORMAT);
	return 0;
}

int file_read_body(const struct file *file, const char *magic, uint8_t **bodyp, size_t *n_bytes,
                   struct error *error)
{
	struct file_header header;
	uint8_t *body;
	int r;

	if (read_header(file, magic, &header, error) < 0)
		return -1;
	if (header.n_body_bytes > FILE_MAX_BODY_BYTES)
		return file_refuse_as_damaged(file, "its header is wrong", error);
	body = malloc(header.n_body_bytes + 1);
	if (!body)
		return error_no_memory(error);

	r = file_read(file, body, header.n_body_bytes, sizeof(header), error);
	if (r == 0 && checksum(body, header.n_body_bytes, 0) != header.checksum)
		r = file_refuse_as_damaged(file, "its checksum is wrong", error);
	if (r < 0) {
		free(body);
		return -1;
	}
	*bodyp = body;
	*n_bytes = header.n_body_bytes;
	return 0;
}

/* In one write, so that a small body can be replaced in place. */
int file_write_body(const struct file *file, const char *magic, const void *body, size_t n_bytes,
                    struct error *error)
{
	struct file_header *header = malloc(sizeof(*header) + n_bytes);
	int r;

	if (!header)
		return error_no_memory(error);

	*header = (struct file_header){ "", STATE_FORMAT, (uint32_t)n_bytes,
		                        checksum(body, n_bytes, 0) };
	memcpy(header->magic, magic, sizeof(header->magic));
	memcpy(header + 1, body, n_bytes);
	r = file_write(file, header, sizeof(*header) + n_bytes, 0, error);
	free(header);
	return r;
}

void file_remove(const struct directory *directory, struct file_name name, const char *magic)
{
	struct file_header header;
	struct error error;
	struct file file;
	bool is_newer = file_open(&file, directory, name, O_RDONLY, &error) == 0 &&
	                read_header(&file, magic, &header, &error) < 0 &&
	                error.code == ERROR_UNSUPPORTED;

	file_close(&file);
	if (!is_newer && (unlinkat(directory->fd, name.chars, 0) == 0 || errno == ENOENT))
		return;
	if (!is_newer)
		file_refuse(&file, "remove", errno, &error);
	log_warning("%s", error.message);
}
