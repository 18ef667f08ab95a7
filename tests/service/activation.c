/*
 * The daemon under a service manager: an inherited socket, readiness, the watchdog and the
 * store.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

static int manager;

static void become_manager(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct timeval patience = { .tv_sec = 20 };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/notify", rig.folder);
	manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	ck_assert_int_eq(bind(manager, (struct sockaddr *)&address, sizeof(address)), 0);
	setsockopt(manager, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setenv("NOTIFY_SOCKET", address.sun_path, 1);
}

/* "" if there is none. A descriptor that comes with it is closed. */
static const char *next_message(int flags)
{
	static char message[128];
	ssize_t length = recv(manager, message, sizeof(message) - 1, flags);

	message[MAX(length, 0)] = '\0';
	return message;
}

TEST_LOOP(the_service_manager_is_told_when_the_daemon_is_ready, rig_has_gpu() ? 0 : 2)
{
	become_manager();
	rig_restart(_i ? ARGUMENTS("--supervise") : NULL);
	ck_assert_str_eq(next_message(0), "READY=1");
	ck_assert_str_eq(next_message(MSG_DONTWAIT), "");
}

HOST_TEST(the_watchdog_is_fed_for_as_long_as_the_daemon_serves)
{
	become_manager();
	setenv("WATCHDOG_USEC", "20000", 1);
	rig_restart(NULL);
	ck_assert_str_eq(next_message(0), "READY=1");
	for (int i = 0; i < 20; i++)
		ck_assert_str_eq(next_message(0), "WATCHDOG=1");
}

TEST_LOOP(a_daemon_that_systemd_keeps_or_watches_is_one_process_and_is_not_stopped,
          rig_has_gpu() ? 0 : 2)
{
	become_manager();
	setenv(_i ? "WATCHDOG_USEC" : "FDSTORE", "30000000", 1);
	setenv("MANAGERPID", "1", 1);
	shell_ok("cat >plain <<E && chmod +x plain\n#!/bin/sh\n"
	         "exec tcopyd --log-level error --memory-limit cpu=64M\nE");
	rig.program = "./plain";
	rig_restart(NULL);
	ck_assert_int_eq(rig_status("pid"), rig.daemon);
	ctl_assert_fails("stop", 1, "run `systemctl --user stop tcopyd.socket");
}

static void publish_one(tcopy_client *client)
{
	rig_publish(client, "a", rig_count_on("cpu", 2));
}

HOST_TEST(the_managers_store_gets_a_segment_and_a_barrier_and_later_its_removal)
{
	char removal[64];
	char name[8];
	pid_t publisher;

	become_manager();
	setenv("FDSTORE", "10", 1);
	rig_restart(NULL);
	ck_assert_str_eq(next_message(0), "FDSTORE=1\nFDPOLL=0\nFDNAME=catalogue");
	ck_assert_str_eq(next_message(0), "READY=1");

	publisher = rig_spawn(publish_one);
	ck_assert_int_eq(sscanf(next_message(0), "FDSTORE=1\nFDPOLL=0\nFDNAME=%7s", name), 1);
	ck_assert_int_eq(rig_status("storages"), 1);
	ck_assert_int_eq(waitpid(publisher, NULL, WNOHANG), 0);
	ck_assert_str_eq(next_message(0), "BARRIER=1");
	rig_join(publisher);

	ck_assert_ok(tcopy_unpublish(rig.client, "a"));
	snprintf(removal, sizeof(removal), "FDSTOREREMOVE=1\nFDNAME=%s", name);
	ck_assert_str_eq(next_message(0), removal);
}

TEST_LOOP(the_first_client_starts_a_daemon_on_the_managers_socket,
          !rig_has_gpu() && is_on_path("systemd-socket-activate") ? 2 : 0)
{
	char path[sizeof(rig.socket)];
	tcopy_connect_options options = { .size = sizeof(options), .socket = path };
	tcopy_client *client;
	pid_t activator;

	snprintf(path, sizeof(path), "%s/activated", rig.folder);
	activator = fork();
	if (activator == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		setenv("SYSTEMD_LOG_LEVEL", "warning", 1);
		execlp("systemd-socket-activate", "systemd-socket-activate", "--listen", path,
		       "--fdname=tcopyd.socket",
		       "--setenv=CUDA_VISIBLE_DEVICES=", "--setenv=TCOPY_SOCKET", "tcopyd",
		       "--log-level=warning", "--memory-limit=cpu=64M",
		       _i ? "--no-supervise" : NULL, NULL);
		_exit(EXIT_FAILURE);
	}
	ck_assert_soon(access(path, F_OK) == 0);
	ck_assert_contains(shell_ok("cat /proc/%d/comm", activator), "systemd-socket");

	ck_assert_soon(tcopy_connect(&options, &client) == TCOPY_OK);
	ck_assert_str_eq(shell_ok("cat /proc/%d/comm", activator), "tcopyd\n");
	rig_check_mapped(client, rig_create(client, TCOPY_UINT8, SHAPE(1)), "", 1);
	ck_assert_int_eq(rig_status("storages"), 0);
	ck_assert_refused(tcopy_stop(client), TCOPY_ERROR_UNSUPPORTED, "systemctl stop");
	tcopy_disconnect(client);

	/* The socket is the manager's, and stays for the next daemon. */
	kill(activator, SIGTERM);
	rig_join(activator);
	ck_assert_int_eq(access(path, F_OK), 0);
}
