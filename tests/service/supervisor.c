/* tcopyd --supervise, and the catalogue and descriptors that it keeps. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"
#include "tests/support/random.h"

#define FORMAT_OFFSET 8
#define END_OFFSET 24
#define SUPERSEDED_OFFSET 32
#define FIRST_RECORD_OFFSET 4096

static void supervise(void)
{
	rig_capture_log();
	rig_restart(ARGUMENTS("--supervise"));
}

static int open_catalogue(void)
{
	char path[PATH_MAX];
	int fd;

	/* A publish is answered only once the supervisor has the catalogue. */
	rig_publish(rig.client, "first", rig_count_on("cpu", 2));
	sscanf(shell_ok("find /proc/%d/fd -lname '*tcopy-catalogue*'", rig.daemon), "%4095s", path);
	fd = open(path, O_RDWR | O_CLOEXEC);
	ck_assert_int_ge(fd, 0);
	return fd;
}

static int count_kept_segments(void)
{
	return (int)strtol(
		shell_ok("ls -l /proc/%d/fd 2>/dev/null | grep 'memfd:tcopy ' | wc -l", rig.daemon),
		NULL, 10);
}

static tcopy_tensor create_segment(void)
{
	return rig_create(rig.client, TCOPY_UINT8, SHAPE(2 * MIB));
}

HOST_TEST(the_supervisor_holds_a_segment_just_while_a_name_needs_it)
{
	tcopy_tensor tensor;

	supervise();
	tensor = create_segment();
	rig_publish(rig.client, "a", tensor);
	rig_publish(rig.client, "b", tensor);
	rig_publish(rig.client, "c", create_segment());
	ck_assert_int_eq(count_kept_segments(), 2);
	rig_crash();
	ck_assert_int_eq(rig_bytes_reserved(), 4 * MIB);

	ck_assert_ok(tcopy_unpublish(rig.client, "a"));
	rig_publish(rig.client, "c", rig_open(rig.client, "b", true));
	ck_assert_soon(count_kept_segments() == 1 && rig_bytes_reserved() == 2 * MIB);
	ck_assert_ok(tcopy_unpublish(rig.client, "b"));
	ck_assert_ok(tcopy_unpublish(rig.client, "c"));
	ck_assert_soon(count_kept_segments() == 0);
}

static void publish_while_the_supervisor_sleeps(tcopy_client *client)
{
	tcopy_entry entry = { TCOPY_LONE_KEY, create_segment() };

	ck_assert_int_eq(tcopy_publish(client, "a", &entry, 1, NULL, NULL),
	                 TCOPY_ERROR_DISCONNECTED);
}

static bool has_been_asked_to_publish_twice(void)
{
	return strstr(shell_ok("tcopyctl metrics"), "tcopy_requests_total{request=\"publish\"} 2");
}

HOST_TEST(a_publish_takes_effect_only_once_the_supervisor_has_its_memory)
{
	pid_t publisher, server;

	supervise();
	rig_publish(rig.client, "a", rig_count_on("cpu", 2));
	kill(rig.daemon, SIGSTOP);
	publisher = rig_spawn(publish_while_the_supervisor_sleeps);
	ck_assert_soon(has_been_asked_to_publish_twice());
	ck_assert_floats(rig_open(rig.client, "a", false), 0, 1);

	server = (pid_t)rig_status("pid");
	kill(server, SIGKILL);
	rig_join(publisher);
	kill(rig.daemon, SIGCONT);
	/* Its connections close one by one, and a call on one that is still open would fail. */
	ck_assert_soon(kill(server, 0) < 0);
	ck_assert_floats(rig_open(rig.client, "a", false), 0, 1);
	ck_assert_soon(count_kept_segments() == 1);
}

HOST_TEST(a_publish_past_the_stores_capacity_is_refused_and_changes_nothing)
{
	tcopy_entry entries[40];
	char keys[40][4];

	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 72, 72 }), 0);
	supervise();
	for (int i = 0; i < 40; i++) {
		/* Each mode has segments of its own. */
		tcopy_create_options options = { .size = sizeof(options), .mode = 0600 + i };

		snprintf(keys[i], sizeof(keys[i]), "%u", (unsigned char)i);
		entries[i].key = keys[i];
		ck_assert_ok(tcopy_create(rig.client, TCOPY_UINT8, 0, NULL, &options,
		                          &entries[i].tensor));
	}
	ck_assert_refused(tcopy_publish(rig.client, "a", entries, 40, NULL, NULL),
	                  TCOPY_ERROR_LIMIT, "store is full: it holds 40 descriptors");
	ck_assert_ok(tcopy_publish(rig.client, "a", entries, 39, NULL, NULL));
	ck_assert_int_eq(count_kept_segments(), 39);
	rig_crash();
	ck_assert_int_eq(rig_bytes_used(), 39);
}

HOST_TEST(the_catalogue_stays_small_and_right_through_many_changes)
{
	uint64_t versions[20] = { 0 };
	struct random random = { 5 };
	struct stat status;
	char name[500];
	int fd;

	supervise();
	fd = open_catalogue();
	for (int round = 1; round <= 6000; round++) {
		int64_t i = random_between(&random, 0, ARRAY_SIZE(versions) - 1);

		snprintf(name, sizeof(name), "%0400d", (int)i);
		if (versions[i] && random_between(&random, 0, 3) == 0) {
			ck_assert_ok(tcopy_unpublish(rig.client, name));
			versions[i] = 0;
		} else {
			ck_assert_ok(tcopy_publish(
				rig.client, name, NULL, 0,
				&(tcopy_publish_options){ .size = sizeof(tcopy_publish_options),
			                                  .if_version = &versions[i] },
				&versions[i]));
		}
		if (round % 500 == 0)
			rig_crash();
	}

	ck_assert_floats(rig_open(rig.client, "first", false), 0, 1);
	ck_assert_int_eq(fstat(fd, &status), 0);
	ck_assert_int_gt(status.st_size, MIB);
	ck_assert_int_lt(status.st_blocks * 512, 512 * KIB);
}

static uint64_t get_number(int fd, off_t offset)
{
	uint64_t number;

	ck_assert_int_eq(pread(fd, &number, sizeof(number), offset), sizeof(number));
	return number;
}

static void put_number(int fd, off_t offset, uint64_t number)
{
	ck_assert_int_eq(pwrite(fd, &number, sizeof(number), offset), sizeof(number));
}

TEST_LOOP(a_catalogue_that_cannot_be_read_is_left_untouched, rig_has_gpu() ? 0 : 3)
{
	static const struct {
		off_t offset;
		uint64_t number;
		const char *cause;
	} faults[] = {
		{ FORMAT_OFFSET, 3, "has format 3, from a newer release" },
		{ FORMAT_OFFSET, 0, "is damaged" },
		{ SUPERSEDED_OFFSET, FIRST_RECORD_OFFSET + 12, "is damaged in its header" },
	};
	char before[8192] = "", after[8192] = "";
	uint64_t sound;
	int fd;

	supervise();
	fd = open_catalogue();
	sound = get_number(fd, faults[_i].offset);
	put_number(fd, faults[_i].offset, faults[_i].number);
	ck_assert_int_gt(pread(fd, before, sizeof(before), 0), 4096);
	rig_crash();
	ck_assert_soon(strstr(rig_log(), "before it was ready; trying again in 0.4 s"));
	ck_assert_contains(rig_log(), faults[_i].cause);
	ck_assert_int_gt(pread(fd, after, sizeof(after), 0), 4096);
	ck_assert_bytes(after, before, sizeof(before));

	put_number(fd, faults[_i].offset, sound);
	ck_assert_floats(rig_open(rig.client, "first", false), 0, 1);
}

TEST_LOOP(a_record_that_contradicts_another_or_itself_is_dropped_at_once, rig_has_gpu() ? 0 : 2)
{
	tcopy_bundle *bundle;
	off_t record, end;
	int fd;

	supervise();
	fd = open_catalogue();
	record = (off_t)get_number(fd, END_OFFSET);
	rig_publish(rig.client, "second", rig_open(rig.client, "first", false));
	end = (off_t)get_number(fd, END_OFFSET);

	if (_i == 0) {
		/* The manifest ends with the offset and the segment of the storage that both names
		 * have. */
		ck_assert_uint_eq(get_number(fd, end - 12), 0);
		put_number(fd, end - 12, 256);
	} else {
		/* The record ends after two items: its name and its segment. */
		end = record + 2 * (off_t)sizeof(uint64_t);
		for (int i = 0; i < 2; i++)
			end += (off_t)sizeof(uint32_t) + (uint32_t)get_number(fd, end);
		put_number(fd, record, (uint64_t)(end - record));
		put_number(fd, END_OFFSET, (uint64_t)end);
	}
	rig_crash();

	ck_assert_floats(rig_open(rig.client, "first", false), 0, 1);
	ck_assert_int_eq(tcopy_open(rig.client, "second", NULL, &bundle), TCOPY_ERROR_NOT_FOUND);
	ck_assert_contains(rig_log(),
	                   _i ? "its record has no manifest" : "records disagree about its memory");
}

HOST_TEST(sighup_starts_the_program_that_is_on_disk_now)
{
	char path[2 * PATH_MAX];
	pid_t pid;

	shell_ok("mkdir bin && cp \"$(command -v tcopyd)\" bin");
	snprintf(path, sizeof(path), "%s/work/bin:%s", rig.folder, getenv("PATH"));
	setenv("PATH", path, 1);
	supervise();
	rig_publish(rig.client, "a", rig_count_on("cpu", 2));

	shell_ok("mv bin/tcopyd bin/new && printf '#!/bin/sh\\nexec bin/new \"$@\"\\n' >bin/tcopyd "
	         "&& chmod +x bin/tcopyd");
	pid = (pid_t)rig_status("pid");
	kill(rig.daemon, SIGHUP);
	ck_assert_soon(kill(pid, 0) < 0);
	ck_assert_str_eq(shell_ok("cat /proc/%d/comm", (pid_t)rig_status("pid")), "new\n");
	ck_assert_floats(rig_open(rig.client, "a", false), 0, 1);
}

HOST_TEST(the_daemon_goes_with_a_killed_supervisor)
{
	tcopy_client *client;

	supervise();
	rig_kill_daemon();
	ck_assert_soon(tcopy_connect(NULL, &client) != TCOPY_OK ||
	               (tcopy_disconnect(client), false));
	rig_restart(NULL);
}
