/* Files that are damaged, or of a newer format, and disks that refuse. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tests/service/tiers/support.h"

#define FORMAT_OFFSET 8

struct path {
	char chars[128];
};

static struct path only_file(const char *pattern)
{
	struct path path;
	glob_t found;

	ck_assert_int_eq(glob(pattern, 0, NULL, &found), 0);
	ck_assert_uint_eq(found.gl_pathc, 1);
	snprintf(path.chars, sizeof(path.chars), "%s", found.gl_pathv[0]);
	globfree(&found);
	return path;
}

/* A negative offset counts from the end. */
static void flip(const char *path, off_t offset, uint8_t bits)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);
	uint8_t byte;

	offset += offset < 0 ? lseek(fd, 0, SEEK_END) : 0;
	ck_assert_int_eq(pread(fd, &byte, 1, offset), 1);
	byte ^= bits;
	ck_assert_int_eq(pwrite(fd, &byte, 1, offset), 1);
	close(fd);
}

static const struct {
	const char *pattern;
	off_t offset; /* of a bit to flip, or else: */
	const char *command;
} damages[] = {
	{ "state/*.data", 1, NULL },
	{ "state/*.data", 5 * MIB, NULL },
	{ "state/*.data", -1, NULL },
	{ "state/*.data", -300, NULL },
	{ "state/*.data", 0, "truncate -s -1" },
	{ "state/*.data", 0, "truncate -s 0" },
	{ "state/*.data", 0, "rm" },
	{ "state/*.name", 1, NULL },
	{ "state/*.name", 13, NULL },
	{ "state/*.name", -1, NULL },
	{ "state/*.name", 0, "truncate -s 0" },
};

TEST_LOOP(a_damaged_file_is_named_and_never_served, rig_has_gpu() ? 2 : ARRAY_SIZE(damages))
{
	struct path path;

	rig_capture_log();
	rig_restart(ARGUMENTS(STATE));
	model_publish("bad", 1, .persistent = true);
	path = only_file(damages[_i].pattern);
	model_publish("good", 2, .persistent = true);
	rig_restart(NULL);
	if (damages[_i].command)
		shell_ok("%s %s", damages[_i].command, path.chars);
	else
		flip(path.chars, damages[_i].offset, 4);

	rig_restart(ARGUMENTS(STATE));
	for (int i = 0; i < 2; i++) {
		ck_assert_refused(try_open(rig.client, "bad"), TCOPY_ERROR_INVALID_ARGUMENT,
		                  path.chars);
		ck_assert_contains(tcopy_last_error(), "'bad'");
	}
	ck_assert_contains(rig_log(), path.chars);
	ck_assert_soon(rig_status("storages") == 0);
	model_check(rig.client, "good", 2);

	if (_i % 2)
		model_publish("bad", 3, .persistent = true);
	else
		ck_assert_ok(tcopy_unpublish(rig.client, "bad"));
	ck_assert_soon(count_files(".data") == 1 + _i % 2);
	ck_assert_int_eq(count_files(".name"), 1 + _i % 2);
}

HOST_TEST(a_name_in_memory_is_written_again_if_its_file_has_gone)
{
	rig_capture_log();
	rig_restart(ARGUMENTS(STATE));
	model_publish("a", 1, .persistent = true);
	shell_ok("truncate -s 1M state/*.data");
	ck_assert_ok(evict_to("a", NULL));
	reboot(ARGUMENTS(STATE));
	model_check(rig.client, "a", 1);
}

HOST_TEST(files_of_a_newer_format_and_strangers_are_left_as_they_are)
{
	rig_capture_log();
	rig_restart(ARGUMENTS(STATE));
	model_publish("a", 1, .persistent = true);
	rig_restart(NULL);
	flip(only_file("state/*.name").chars, FORMAT_OFFSET, 2);
	flip("state/versions", FORMAT_OFFSET, 2);
	shell_ok("cp state/*.data state/%032d.%016d.data && echo mine >state/notes.data", 0, 0);
	flip(only_file("state/00000000000*").chars, FORMAT_OFFSET, 2);
	shell_ok("cp -a state before");

	rig_restart(ARGUMENTS("--supervise", STATE));
	ck_assert_refused(try_open(rig.client, "a"), TCOPY_ERROR_UNSUPPORTED, "has format 3");
	ck_assert_refused(model_try(rig.client, (struct model){ "a", .persistent = true }),
	                  TCOPY_ERROR_UNSUPPORTED, "upgrade");
	ck_assert_refused(tcopy_unpublish(rig.client, "a"), TCOPY_ERROR_UNSUPPORTED, "upgrade");
	rig_restart(NULL);
	shell_ok("diff -r state before");
}

/* A folder in the place of the name's draft makes the last write of a publish fail. */
HOST_TEST(a_disk_that_refuses_leaves_the_name_as_it_was)
{
	struct path draft;

	rig_restart(ARGUMENTS(STATE, "--memory-limit", "disk=50M"));
	model_publish("a", 1, .persistent = true);
	draft = only_file("state/*.name");
	memcpy(strrchr(draft.chars, '.'), ".new", sizeof(".new"));
	ck_assert_int_eq(mkdir(draft.chars, 0700), 0);
	ck_assert_refused(model_try(rig.client, (struct model){ "a", 2, .persistent = true }),
	                  TCOPY_ERROR_SYSTEM, draft.chars);
	ck_assert_int_eq(rmdir(draft.chars), 0);

	model_publish("b", 3, .persistent = true);
	ck_assert_refused(model_try(rig.client, (struct model){ "a", 2, .persistent = true }),
	                  TCOPY_ERROR_OUT_OF_MEMORY, "on disk");
	ck_assert_int_eq(name_number("a", "version"), 1);
	ck_assert_soon(count_files(".data") == 2);
	reboot(ARGUMENTS(STATE));
	model_check(rig.client, "a", 1);
}
