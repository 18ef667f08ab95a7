/*
 * Reads and writes a descriptor that may stall, such as a pipe or a socket, blocking or not. Each
 * wait obeys the thread's patience. The descriptor's flags, which other processes share, stay as
 * they are.
 */
#pragma once

#include "src/base/error.h"
#include "src/base/text.h"

/* Whether @path leads to a pipe, with a name or without one. */
bool descriptor_path_is_pipe(const char *path);

/* For messages: "standard input", or "descriptor 7". */
struct text descriptor_name(int fd);

/* Refuses a descriptor that is not open for @access, O_RDONLY or O_WRONLY: poll would wait on it.
 */
int descriptor_check(int fd, int access, struct error *error);

/* Gives a pipe a larger buffer, if the system allows, so that its two ends take fewer turns. */
void descriptor_enlarge(int fd);

/* Gives how many bytes it has read: fewer than @n_bytes only at the end. */
int64_t descriptor_read(int fd, void *buffer, int64_t n_bytes, struct error *error);

/* Writes all @n_bytes, or fails. A reader that has gone is an error, and never SIGPIPE. */
int descriptor_write(int fd, const void *bytes, size_t n_bytes, struct error *error);
