#include "tests/crash/power_cut.h"

#include <stdio.h>
#include <sys/stat.h>

#include "tests/support/runner.h"

#define MAX_UNSYNCED_ENTRIES 8
#define ENTRY_CALLS (CALL(MAKE_FOLDER) | CALL(CREATE) | CALL(RENAME) | CALL(UNLINK))
#define DATA_CALLS (CALL(RESERVE) | CALL(WRITE))

enum data_fate {
	ALL_KEPT,
	NONE_KEPT,
	EVEN_KEPT,
	ODD_KEPT,
	N_DATA_FATES
};

/* A file is known by the number of the event that created it, as inodes are used again. */
struct remains {
	bool has_folder;
	bool is_kept[DISK_MAX_EVENTS];
	const char *names[DISK_MAX_EVENTS]; /* of each file, or NULL */
};

static bool is_one_of(const struct event *event, unsigned calls)
{
	return calls >> event->call & 1;
}

static size_t file_of(const struct journal *journal, size_t number)
{
	uint64_t inode = journal->events[number].inode;

	while (journal->events[number].call != CALL_CREATE ||
	       journal->events[number].inode != inode)
		ck_assert_msg(number-- > 0, "a file was made behind the shim's back");
	return number;
}

static bool is_synced(struct power_cut cut, size_t number)
{
	const struct event *event = &cut.journal->events[number];
	enum call sync = is_one_of(event, DATA_CALLS)      ? CALL_SYNC_FILE
	                 : event->call == CALL_MAKE_FOLDER ? CALL_SYNC_PARENT
	                                                   : CALL_SYNC_FOLDER;

	for (size_t i = number + 1; i < cut.n_events; i++)
		if (cut.journal->events[i].call == sync &&
		    (sync != CALL_SYNC_FILE ||
		     file_of(cut.journal, i) == file_of(cut.journal, number)))
			return true;
	return false;
}

unsigned power_cut_count_ways(struct power_cut cut)
{
	unsigned n_unsynced = 0;

	for (size_t i = 0; i < cut.n_events; i++)
		n_unsynced += is_one_of(&cut.journal->events[i], ENTRY_CALLS) && !is_synced(cut, i);
	ck_assert_uint_le(n_unsynced, MAX_UNSYNCED_ENTRIES);
	return N_DATA_FATES << n_unsynced;
}

static void unname(struct remains *remains, const char *name)
{
	for (size_t i = 0; i < DISK_MAX_EVENTS; i++)
		if (remains->names[i] && strcmp(remains->names[i], name) == 0)
			remains->names[i] = NULL;
}

static void change_entries(struct remains *remains, const struct journal *journal, size_t number)
{
	const struct event *event = &journal->events[number];

	remains->has_folder |= event->call == CALL_MAKE_FOLDER;
	unname(remains, event->name);
	if (event->call == CALL_CREATE || event->call == CALL_RENAME)
		remains->names[file_of(journal, number)] = event->name;
}

static struct remains find_remains(struct power_cut cut)
{
	enum data_fate fate = cut.way % N_DATA_FATES;
	unsigned lost_entries = cut.way / N_DATA_FATES;
	struct remains remains = { 0 };

	for (size_t i = 0; i < cut.n_events; i++) {
		const struct event *event = &cut.journal->events[i];

		if (is_one_of(event, DATA_CALLS)) {
			remains.is_kept[i] = is_synced(cut, i) || fate == ALL_KEPT ||
			                     fate == (i % 2 ? ODD_KEPT : EVEN_KEPT);
		} else if (is_one_of(event, ENTRY_CALLS)) {
			if (is_synced(cut, i) || !(lost_entries & 1))
				change_entries(&remains, cut.journal, i);
			lost_entries >>= !is_synced(cut, i);
		}
	}
	for (size_t i = 0; i < cut.n_events; i++)
		remains.is_kept[i] = remains.is_kept[i] && remains.names[file_of(cut.journal, i)];
	return remains;
}

uint64_t power_cut_digest(struct power_cut cut)
{
	struct remains remains = find_remains(cut);
	uint64_t digest = remains.has_folder;

	for (size_t i = 0; remains.has_folder && i < DISK_MAX_EVENTS; i++) {
		const struct event *event = &cut.journal->events[i];

		digest = digest * 1000003 + (remains.names[i] ? strlen(remains.names[i]) : 0);
		digest = digest * 1000003 +
		         (remains.is_kept[i] ? event->offset + event->n_bytes : 0);
	}
	return digest;
}

static void restore_file(struct power_cut cut, const struct remains *remains, size_t file, int fd)
{
	for (size_t i = file; i < cut.n_events; i++) {
		const struct event *event = &cut.journal->events[i];

		if (!remains->is_kept[i] || file_of(cut.journal, i) != file)
			continue;
		if (event->call == CALL_RESERVE)
			ck_assert_int_eq(ftruncate(fd, (off_t)(event->offset + event->n_bytes)), 0);
		else
			ck_assert_int_eq(pwrite(fd, cut.journal->data + event->data, event->n_bytes,
			                        (off_t)event->offset),
			                 event->n_bytes);
	}
}

void power_cut_restore(struct power_cut cut, const char *path)
{
	struct remains remains = find_remains(cut);

	if (!remains.has_folder)
		return;

	ck_assert_int_eq(mkdir(path, 0700), 0);
	for (size_t file = 0; file < cut.n_events; file++) {
		char name[2 * DISK_NAME_BYTES];
		int fd;

		if (!remains.names[file])
			continue;
		snprintf(name, sizeof(name), "%s/%s", path, remains.names[file]);
		fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		ck_assert_int_ge(fd, 0);
		restore_file(cut, &remains, file, fd);
		close(fd);
	}
}
