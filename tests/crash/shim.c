/*
 * For LD_PRELOAD. It stands between a daemon and its state folder: it fails or holds the calls that
 * the test has chosen, and records the changes. A sync is only recorded, which saves its time.
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/crash/disk.h"

static struct disk *disk;
static char folder[512];
static size_t parent_length;
static pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void attach(void)
{
	if (!getcwd(folder, sizeof(folder) - sizeof("/" DISK_FOLDER)))
		abort();
	parent_length = strlen(folder);
	memcpy(folder + parent_length, "/" DISK_FOLDER, sizeof("/" DISK_FOLDER));
	disk = disk_map();
}

enum place {
	ELSEWHERE,
	PARENT,
	FOLDER,
	INSIDE,
};

/* For a file inside, it fills in the event's name and inode. */
static enum place locate(int fd, struct event *event)
{
	char link[32], path[sizeof(folder) + DISK_NAME_BYTES] = "";
	size_t length = strlen(folder);
	struct stat status;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (!disk || readlink(link, path, sizeof(path) - 1) < 0 || fstat(fd, &status) < 0)
		return ELSEWHERE;
	if (strlen(path) == parent_length && strncmp(path, folder, parent_length) == 0)
		return PARENT;
	if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/'))
		return ELSEWHERE;
	if (!path[length])
		return FOLDER;
	snprintf(event->name, sizeof(event->name), "%.63s", path + length + 1);
	event->inode = status.st_ino;
	return INSIDE;
}

/* Returns whether the call may go on, and if not, sets errno. */
static bool admit(const struct event *event)
{
	int number = disk->trapped_calls >> event->call & 1 ? ++disk->n_calls : 0;

	if (number == 0 || number < disk->trap || (number > disk->trap && !disk->trap_lasts))
		return true;
	if (number == disk->trap) {
		disk->first_caught = *event;
		disk->has_sprung = true;
	}
	errno = disk->failure;
	if (errno)
		return false;
	while (disk->trapped_calls)
		usleep(500);
	return true;
}

/* Gives @result, which is negative after a failure. */
static long record(struct event *event, const void *bytes, long result)
{
	struct journal *journal = &disk->journal;

	if (result < 0 || !disk->is_recording)
		return result;

	pthread_mutex_lock(&journal_lock);
	event->data = journal->n_data_bytes;
	if (bytes) {
		event->n_bytes = (uint64_t)result;
		journal->n_data_bytes += event->n_bytes;
	}
	if (journal->n_events == DISK_MAX_EVENTS || journal->n_data_bytes > sizeof(journal->data))
		abort();
	if (bytes)
		memcpy(journal->data + event->data, bytes, event->n_bytes);
	journal->events[journal->n_events] = *event;
	journal->n_events++;
	pthread_mutex_unlock(&journal_lock);
	return result;
}

static struct event event_of_name(enum call call, const char *name)
{
	struct event event = { .call = call };

	snprintf(event.name, sizeof(event.name), "%s", name);
	return event;
}

int mkdirat(int fd, const char *path, mode_t mode)
{
	struct event event = event_of_name(CALL_MAKE_FOLDER, path);

	if (locate(fd, &event) != PARENT)
		return (int)syscall(SYS_mkdirat, fd, path, mode);
	return admit(&event) ? (int)record(&event, NULL, syscall(SYS_mkdirat, fd, path, mode)) : -1;
}

int openat(int fd, const char *file, int oflag, ...)
{
	struct event event = event_of_name(oflag & O_CREAT ? CALL_CREATE : CALL_OPEN, file);
	bool is_ours = locate(fd, &event) == FOLDER;
	bool is_new = is_ours && oflag & O_CREAT && faccessat(fd, file, F_OK, 0) < 0;
	va_list arguments;
	mode_t mode;
	int opened;

	va_start(arguments, oflag);
	mode = va_arg(arguments, mode_t);
	va_end(arguments);
	if (is_ours && !admit(&event))
		return -1;

	opened = (int)syscall(SYS_openat, fd, file, oflag, mode);
	if (opened >= 0 && is_new && locate(opened, &event) == INSIDE)
		record(&event, NULL, 0);
	return opened;
}

int renameat(int oldfd, const char *old, int newfd, const char *new)
{
	struct event event = event_of_name(CALL_RENAME, new);
	struct stat status = { 0 };
	long r;

	if (locate(newfd, &event) != FOLDER)
		return (int)syscall(SYS_renameat2, oldfd, old, newfd, new, 0);
	if (!admit(&event))
		return -1;
	fstatat(oldfd, old, &status, 0);
	event.inode = status.st_ino;
	snprintf(event.old_name, sizeof(event.old_name), "%s", old);
	disk->is_changing_entry = true;
	r = record(&event, NULL, syscall(SYS_renameat2, oldfd, old, newfd, new, 0));
	disk->is_changing_entry = false;
	return (int)r;
}

int unlinkat(int fd, const char *name, int flag)
{
	struct event event = event_of_name(CALL_UNLINK, name);
	long r;

	if (locate(fd, &event) != FOLDER)
		return (int)syscall(SYS_unlinkat, fd, name, flag);
	if (!admit(&event))
		return -1;
	disk->is_changing_entry = true;
	r = record(&event, NULL, syscall(SYS_unlinkat, fd, name, flag));
	disk->is_changing_entry = false;
	return (int)r;
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
	struct event event = { .call = CALL_READ };

	if (locate(fd, &event) == INSIDE && !admit(&event))
		return -1;
	return syscall(SYS_pread64, fd, buf, nbytes, offset);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	struct event event = { .call = CALL_WRITE, .offset = (uint64_t)offset };

	if (locate(fd, &event) != INSIDE)
		return syscall(SYS_pwrite64, fd, buf, n, offset);
	return admit(&event) ? record(&event, buf, syscall(SYS_pwrite64, fd, buf, n, offset)) : -1;
}

int fallocate(int fd, int mode, off_t offset, off_t len)
{
	struct event event = { CALL_RESERVE, .offset = (uint64_t)offset, .n_bytes = (uint64_t)len };

	if (locate(fd, &event) != INSIDE)
		return (int)syscall(SYS_fallocate, fd, mode, offset, len);
	return admit(&event) ? (int)record(&event, NULL, ftruncate(fd, offset + len)) : -1;
}

int sync_file_range(int fd, off64_t offset UNUSED, off64_t count UNUSED, unsigned flags UNUSED)
{
	struct event event = { .call = CALL_FLUSH };

	return locate(fd, &event) != INSIDE || admit(&event) ? 0 : -1;
}

int fsync(int fd)
{
	static const enum call calls[] = {
		[PARENT] = CALL_SYNC_PARENT, [FOLDER] = CALL_SYNC_FOLDER, [INSIDE] = CALL_SYNC_FILE
	};
	struct event event = { 0 };
	enum place place = locate(fd, &event);

	if (place == ELSEWHERE)
		return 0;
	event.call = calls[place];
	return admit(&event) ? (int)record(&event, NULL, 0) : -1;
}

int fdatasync(int fildes)
{
	return fsync(fildes);
}
