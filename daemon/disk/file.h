/*
 * One open file of the state folder, and the header that proto/state.proto gives it. These calls
 * block, and their errors name the file.
 */
#pragma once

#include <stdbool.h>

#include "daemon/disk/name_key.h"
#include "src/base/error.h"

#define STATE_FORMAT 1
#define MAGIC_VERSIONS "tcopyver"
#define MAGIC_NAME "tcopynam"
#define MAGIC_DATA "tcopydat"
#define FILE_MAX_BODY_BYTES (64 * KIB)

struct directory {
	const char *path;
	int fd;
};

struct file_name {
	char chars[56];
};

struct file_header {
	char magic[8];
	uint32_t format;
	uint32_t n_body_bytes;
	uint64_t checksum;
};

struct file {
	const struct directory *directory;
	struct file_name name;
	int fd; /* -1 unless it is open */
};

/* KEY.@suffix, and KEY.ID.data. */
struct file_name file_name_of_key(struct name_key key, const char *suffix);
struct file_name file_name_of_data(struct name_key key, uint64_t id);
/* Gives the suffix of a name of those forms, or NULL. @id is set only for "data". */
const char *file_name_parse(const char *name, struct name_key *key, uint64_t *id);

/* A missing file is an ERROR_NOT_FOUND. It needs file_close() even if this fails. */
int file_open(struct file *file, const struct directory *directory, struct file_name name,
              int flags, struct error *error);
void file_close(struct file *file);

int file_size(const struct file *file, uint64_t *n_bytes, struct error *error);
int file_read(const struct file *file, void *bytes, size_t n_bytes, uint64_t offset,
              struct error *error);
int file_write(const struct file *file, const void *bytes, size_t n_bytes, uint64_t offset,
               struct error *error);
int file_sync(const struct file *file, struct error *error);
int directory_sync(const struct directory *directory, struct error *error);

/*
 * Gives the body, which the caller frees. A newer format is an ERROR_UNSUPPORTED, and damage an
 * ERROR_INVALID_ARGUMENT.
 */
int file_read_body(const struct file *file, const char *magic, uint8_t **bodyp, size_t *n_bytes,
                   struct error *error);
int file_write_body(const struct file *file, const char *magic, const void *body, size_t n_bytes,
                    struct error *error);

/* Unless it is of a newer format. A failure is logged. */
void file_remove(const struct directory *directory, struct file_name name, const char *magic);

/* These always fail. */
int file_refuse_as_damaged(const struct file *file, const char *how, struct error *error);
int file_refuse(const struct file *file, const char *action, int number, struct error *error);
