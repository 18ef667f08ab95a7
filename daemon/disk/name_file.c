#include "daemon/disk/name_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/disk/contents.h"
#include "proto/arena.h"
#include "proto/wire.h"
#include "src/base/log.h"

#define MAX_VERSION (INT64_MAX / 2)

/* What a name's file should hold, and may not. */
struct doubt {
	struct table_link link;
	struct name_body body;
	char name[];
};

/* @file is left closed, for errors to name. */
static int read_body(const struct folder *folder, struct name_key key, struct file *file,
                     struct name_body *body, struct error *error)
{
	int r = file_open(file, folder->directory, file_name_of_key(key, "name"), O_RDONLY, error);

	if (r == 0)
		r = file_read_body(file, MAGIC_NAME, &body->bytes, &body->n_bytes, error);
	file_close(file);
	return r;
}

static const Tcopy__State__Name *decode(const struct name_body *body, struct arena *arena,
                                        struct error *error)
{
	return arena_decode(arena, &tcopy__state__name__descriptor, body->bytes, body->n_bytes,
	                    error);
}

static int facts_new(const Tcopy__State__Name *message, struct folder *folder, struct name_key key,
                     struct name_facts **factsp, struct error *error)
{
	struct wire_source source, first_source;
	struct name_facts *facts;
	struct name_key own_key;
	struct wire_text name;
	char *text;

	if (wire_to_name(message->name, &name, error) < 0 ||
	    wire_to_source(message->source, &source, error) < 0 ||
	    wire_to_source(message->first_source, &first_source, error) < 0)
		return -1;
	own_key = name_key_of(name.chars);
	if (own_key.high != key.high || own_key.low != key.low)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "it is the file of another name, %s",
		                 text_quote(name.chars).chars);
	if (message->version == 0 || message->version > MAX_VERSION ||
	    (unsigned)message->evict > TCOPY__EVICTION__EVICTION_CACHE)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "its version or its policy is wrong");

	facts = malloc(sizeof(*facts) + message->name.len + message->source.len +
	               message->first_source.len + 3);
	if (!facts)
		return error_no_memory(error);
	*facts = (struct name_facts){ .version = message->version,
		                      .edition = message->edition,
		                      .owner = message->owner,
		                      .evict = message->evict };
	facts->name = text = (char *)(facts + 1);
	facts->source = text = stpcpy(text, name.chars) + 1;
	facts->first_source = text = stpcpy(text, source.chars) + 1;
	stpcpy(text, first_source.chars);
	if (contents_to_stored(message->contents, folder, key, &facts->stored, error) < 0) {
		free(facts);
		return -1;
	}
	*factsp = facts;
	return 0;
}

int name_file_read(struct folder *folder, struct name_key key, struct name_facts **factsp,
                   struct error *error)
{
	const Tcopy__State__Name *message;
	struct arena arena = { 0 };
	struct name_body body = { 0 };
	struct error cause;
	struct file file;
	int r;

	if (read_body(folder, key, &file, &body, error) < 0)
		return -1;

	message = decode(&body, &arena, &cause);
	r = message ? facts_new(message, folder, key, factsp, &cause) : -1;
	arena_deinit(&arena);
	free(body.bytes);
	if (r < 0 && cause.code == ERROR_OUT_OF_MEMORY)
		return error_no_memory(error);
	return r < 0 ? file_refuse_as_damaged(&file, cause.message, error) : 0;
}

static int encode(const struct name_facts *facts, struct name_body *body, struct error *error)
{
	Tcopy__State__Name message = TCOPY__STATE__NAME__INIT;
	struct contents_message contents;

	contents_message_init(&contents, facts->stored);
	message.name = wire_from_string(facts->name);
	message.version = facts->version;
	message.edition = facts->edition;
	message.owner = facts->owner;
	message.evict = (Tcopy__Eviction)facts->evict;
	message.source = wire_from_string(facts->source);
	message.first_source = wire_from_string(facts->first_source);
	message.contents = &contents.contents;
	body->bytes = malloc(protobuf_c_message_get_packed_size(&message.base));
	if (!body->bytes)
		return error_no_memory(error);
	body->n_bytes = protobuf_c_message_pack(&message.base, body->bytes);
	return 0;
}

/* Refuses to replace a file of a newer format, or another name's with the same key. */
static int read_previous(struct name_write *write, struct error *error)
{
	const Tcopy__State__Name *message;
	struct arena arena = { 0 };
	struct file file;
	int r = 0;

	if (read_body(write->folder, name_key_of(write->name), &file, &write->previous, error) < 0)
		return error->code == ERROR_NOT_FOUND || (error->code == ERROR_INVALID_ARGUMENT &&
		                                          write->replaces_damaged)
		               ? 0
		               : -1;

	message = decode(&write->previous, &arena, error);
	if (message && message->name.len > 0 && !write->replaces_damaged &&
	    (message->name.len != strlen(write->name) ||
	     memcmp(message->name.data, write->name, message->name.len) != 0))
		r = error_set(error, ERROR_CONFLICT, "another name has the file %s/%s",
		              file.directory->path, file.name.chars);
	else if (!message && error->code == ERROR_OUT_OF_MEMORY)
		r = -1;
	arena_deinit(&arena);
	return r;
}

/* Makes the change, but not yet for good. The data files are in the folder for good before it. */
static int put(const struct name_write *write, const struct name_body *body, struct error *error)
{
	const struct directory *directory = write->folder->directory;
	struct name_key key = name_key_of(write->name);
	struct file target = { directory, file_name_of_key(key, "name"), -1 };
	struct file draft;
	int r;

	if (!body->bytes)
		return unlinkat(directory->fd, target.name.chars, 0) < 0 && errno != ENOENT
		               ? file_refuse(&target, "remove", errno, error)
		               : 0;

	r = file_open(&draft, directory, file_name_of_key(key, "new"), O_WRONLY | O_CREAT | O_TRUNC,
	              error);
	if (r == 0 && (file_write_body(&draft, MAGIC_NAME, body->bytes, body->n_bytes, error) < 0 ||
	               file_sync(&draft, error) < 0 || directory_sync(directory, error) < 0))
		r = -1;
	if (r == 0 &&
	    renameat(directory->fd, draft.name.chars, directory->fd, target.name.chars) < 0)
		r = file_refuse(&target, "replace", errno, error);
	if (r < 0)
		unlinkat(directory->fd, draft.name.chars, 0);
	file_close(&draft);
	return r;
}

static int undo_step(struct job *job, struct stream *stream UNUSED, struct error *error)
{
	struct name_write *write = CONTAINER_OF(job, struct name_write, job);

	write->is_in_doubt = put(write, &write->previous, error) < 0 ||
	                     directory_sync(write->folder->directory, error) < 0;
	return write->is_in_doubt ? -1 : 0;
}

static int write_step(struct job *job, struct stream *stream, struct error *error)
{
	struct name_write *write = CONTAINER_OF(job, struct name_write, job);
	struct error later;

	write->folder->n_steps++;
	if ((!write->was_in_doubt && read_previous(write, error) < 0) ||
	    put(write, &write->body, error) < 0)
		return -1;
	if (directory_sync(write->folder->directory, error) == 0)
		return 0;
	if (undo_step(job, stream, &later) < 0)
		error_append(error,
		             "; if the disk does not recover, a restart may yet bring the change");
	return -1;
}

static struct doubt *find_doubt(const struct folder *folder, const char *name)
{
	return table_find(&folder->doubts, name, strlen(name));
}

bool name_file_is_in_doubt(const struct folder *folder, const char *name)
{
	return folder && table_count(&folder->doubts) > 0 && find_doubt(folder, name);
}

static void keep_doubt(struct name_write *write)
{
	size_t length = strlen(write->name);
	struct doubt *doubt = calloc(1, sizeof(*doubt) + length + 1);
	struct error then_it_is_forgotten;

	if (!doubt)
		return;

	memcpy(doubt->name, write->name, length + 1);
	if (table_add(&write->folder->doubts, &doubt->link, doubt->name, length,
	              &then_it_is_forgotten) < 0) {
		free(doubt);
		return;
	}
	doubt->body = write->previous;
	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a table has the doubt
	write->previous = (struct name_body){ 0 };
}

static void take_doubt(struct name_write *write)
{
	struct doubt *doubt = find_doubt(write->folder, write->name);

	if (!doubt)
		return;

	write->was_in_doubt = true;
	write->previous = doubt->body;
	table_remove(&write->folder->doubts, &doubt->link);
	free(doubt);
}

void name_files_settle(struct folder *folder)
{
	const struct doubt *doubt;

	while ((doubt = table_first(&folder->doubts))) {
		struct wire_text name;
		struct name_write write = { .folder = folder, .name = name.chars };
		struct error error;

		stpcpy(name.chars, doubt->name);
		take_doubt(&write);
		if (undo_step(&write.job, NULL, &error) < 0)
			log_error("cannot take back a failed change to %s: %s",
			          text_quote(name.chars).chars, error.message);
		name_write_deinit(&write);
	}
}

static void finish(struct job *job, struct error *failure)
{
	struct name_write *write = CONTAINER_OF(job, struct name_write, job);

	if (failure && (write->is_in_doubt || write->was_in_doubt))
		keep_doubt(write);
	write->waiter->done(write->waiter, failure);
}

int name_write_start(struct name_write *write, const struct name_facts *facts, struct error *error)
{
	if (facts && encode(facts, &write->body, error) < 0)
		return -1;

	take_doubt(write);
	write->job.step = write_step;
	write->job.finish = finish;
	worker_submit(write->folder->writer, &write->job);
	return 0;
}

void name_write_undo(struct name_write *write)
{
	write->job.step = undo_step;
	worker_submit(write->folder->writer, &write->job);
}

void name_write_deinit(struct name_write *write)
{
	free(write->body.bytes);
	free(write->previous.bytes);
}
