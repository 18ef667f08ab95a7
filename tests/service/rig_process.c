/* The rig's other processes. */
#include <dirent.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/service/rig.h"

/* To the child that was spawned last, or in a child, to its parent. */
static int channel = -1;

void rig_need_root(void)
{
	if (geteuid() != 0)
		runner_skip("only root can become other users");
}

void rig_need_pidfd(void)
{
	int fd = (int)syscall(SYS_pidfd_open, getpid(), 0);

	if (fd < 0)
		runner_skip("the kernel gives no pidfd");
	close(fd);
}

static int wait_for(pid_t child)
{
	int status;

	ck_assert_int_eq(waitpid(child, &status, 0), child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static pid_t start(void (*body)(tcopy_client *client), bool keeps_client)
{
	int ends[2];
	pid_t child;

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
	child = fork();
	ck_assert_int_ge(child, 0);
	if (channel >= 0)
		close(channel);
	channel = ends[child == 0];
	close(ends[child != 0]);

	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (!keeps_client) {
			tcopy_disconnect(rig.client);
			rig.client = rig_connect();
		}
		body(rig.client);
		tcopy_disconnect(rig.client);
		_exit(EXIT_SUCCESS);
	}
	return child;
}

pid_t rig_spawn(void (*body)(tcopy_client *client))
{
	return start(body, false);
}

pid_t rig_fork(void (*body)(tcopy_client *client))
{
	return start(body, true);
}

void rig_resume(void)
{
	ck_assert_int_eq(send(channel, "", 1, MSG_NOSIGNAL), 1);
}

void rig_await_checkpoint(void)
{
	char byte;

	/* Without a message of its own, so that the child's is the one reported. */
	if (read(channel, &byte, 1) != 1)
		_exit(EXIT_FAILURE);
}

void rig_checkpoint(void)
{
	rig_resume();
	rig_await_checkpoint();
}

void rig_join(pid_t child)
{
	int status = wait_for(child);

	ck_assert_msg(status == 0, "a child ended with status %d", status);
}

void rig_kill(pid_t child)
{
	kill(child, SIGKILL);
	ck_assert_int_eq(wait_for(child), 128 + SIGKILL);
}

tcopy_client *rig_connect_as(uid_t uid, const gid_t *extra_group)
{
	tcopy_client *client;

	ck_assert(setgroups(extra_group != NULL, extra_group) == 0 && setegid(uid) == 0 &&
	          seteuid(uid) == 0);
	client = rig_connect();
	ck_assert(seteuid(0) == 0 && setegid(0) == 0 && setgroups(0, NULL) == 0);

	/* A change of user clears this, and the leak checker needs it. */
	prctl(PR_SET_DUMPABLE, 1);
	return client;
}

tcopy_client *rig_become(uid_t uid, const gid_t *extra_group)
{
	ck_assert(setgroups(extra_group != NULL, extra_group) == 0 && setgid(uid) == 0 &&
	          setuid(uid) == 0);
	return rig_connect();
}

int rig_count_descriptors(pid_t pid)
{
	char path[32];
	int count = 0;
	DIR *folder;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	folder = opendir(path);
	ck_assert_ptr_nonnull(folder);
	for (struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count;
}

int rig_count_mappings(pid_t pid, const char *part)
{
	char line[512];
	int count = 0;
	FILE *maps;

	snprintf(line, sizeof(line), "/proc/%d/maps", pid);
	maps = fopen(line, "re");
	ck_assert_ptr_nonnull(maps);
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, part) != NULL;
	fclose(maps);
	return count;
}
