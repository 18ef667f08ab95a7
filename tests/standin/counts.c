/*
 * The file is mapped, so that a count costs no system call and no descriptor. Counters only rise:
 * a value is rewritten in place, and the whole text only when it grows.
 */
#include "tests/standin/counts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define FILE_MAX_BYTES ((size_t)(16 * KIB))

static struct count counts[128];
static char file_path[PATH_MAX];
static char *file;

struct count *count_find(const char *name)
{
	for (struct count *count = counts; count < counts + ARRAY_SIZE(counts); count++) {
		if (!count->name[0])
			snprintf(count->name, sizeof(count->name), "%s", name);
		if (strcmp(count->name, name) == 0)
			return count;
	}
	standin_abort("too many different calls to count");
}

static void rewrite_file(void)
{
	static char text[FILE_MAX_BYTES];
	size_t length = 0;

	for (struct count *count = counts; count < counts + ARRAY_SIZE(counts); count++) {
		if (!count->name[0])
			break;
		count->offset = length + strlen(count->name) + 1;
		length += (size_t)snprintf(text + length, sizeof(text) - length,
		                           "%.47s %" PRIu64 "\n", count->name, count->n);
		count->n_digits = length - 1 - count->offset;
	}

	/* A test may remove its files while this process is still on its way out. */
	if (truncate(file_path, (off_t)length) == 0)
		memcpy(file, text, length);
	else
		counts_disown();
}

void count_set(struct count *count, uint64_t n)
{
	char digits[24];

	count->n = n;
	if (!file)
		return;
	if ((size_t)snprintf(digits, sizeof(digits), "%" PRIu64, n) == count->n_digits)
		memcpy(file + count->offset, digits, count->n_digits);
	else
		rewrite_file();
}

void count_raise_peak(const char *name, uint64_t n)
{
	struct count *count = count_find(name);

	if (n > count->n)
		count_set(count, n);
}

/* The mapping holds the lock, which keeps out helpers that inherit the variable. */
void counts_publish(const char *path)
{
	int fd;

	if (file || !path)
		return;

	fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
	if (fd < 0 || !realpath(path, file_path))
		standin_abort("cannot open STANDIN_COUNTS, %s: %s", path, strerror(errno));
	if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
		file = mmap(NULL, FILE_MAX_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		if (file == MAP_FAILED)
			standin_abort("cannot map STANDIN_COUNTS, %s: %s", path, strerror(errno));
		madvise(file, FILE_MAX_BYTES, MADV_DONTFORK);
		rewrite_file();
	}
	close(fd);
}

void counts_disown(void)
{
	file = NULL;
}
