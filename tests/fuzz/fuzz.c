#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <jansson.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* New descriptors take the lowest numbers, so a leak starts among these. */
#define WATCHED_DESCRIPTORS 128

static char folder[] = "/tmp/tcopy-fuzz-XXXXXX";
static char *paths[8];
static size_t n_paths;

void fuzz_fail(const char *file, int line, const char *what)
{
	fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
	abort();
}

void fuzz_check_message(const char *message, size_t n_bytes)
{
	json_t *utf8 = json_stringn(message, n_bytes);

	REQUIRE(n_bytes > 0 && utf8);
	json_decref(utf8);
	for (size_t i = 0; i < n_bytes; i++)
		REQUIRE((unsigned char)message[i] >= ' ' && message[i] != '\x7f');
}

void fuzz_check_error(const struct error *error)
{
	REQUIRE(error->code != ERROR_NONE);
	fuzz_check_message(error->message, strlen(error->message));
}

size_t fuzz_count_descriptors(void)
{
	struct pollfd fds[WATCHED_DESCRIPTORS];
	size_t count = 0;

	for (int fd = 0; fd < WATCHED_DESCRIPTORS; fd++)
		fds[fd] = (struct pollfd){ .fd = fd };
	REQUIRE(TEMP_FAILURE_RETRY(poll(fds, WATCHED_DESCRIPTORS, 0)) >= 0);
	for (int fd = 0; fd < WATCHED_DESCRIPTORS; fd++)
		count += !(fds[fd].revents & POLLNVAL);
	return count;
}

static void remove_folder(void)
{
	while (n_paths > 0)
		remove(paths[--n_paths]);
	rmdir(folder);
}

const char *fuzz_path(const char *name)
{
	if (n_paths == 0)
		REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
	REQUIRE(n_paths < ARRAY_SIZE(paths));
	REQUIRE(asprintf(&paths[n_paths], "%s/%s", folder, name) > 0);
	return paths[n_paths++];
}
