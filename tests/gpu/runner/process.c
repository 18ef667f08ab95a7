#include "tests/gpu/runner/process.h"

#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/util.h"

#define POLL_US 5000
/* A process that is stuck inside a driver may never die. */
#define DEATH_MS 3000

static volatile sig_atomic_t interrupted;

static void on_signal(int number UNUSED)
{
	interrupted = 1;
}

void process_set_up(void)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
}

bool process_was_interrupted(void)
{
	return interrupted;
}

/* @path is /proc/PID/stat, which reads "PID (NAME) STATE PARENT ...". */
static void kill_if_child(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[512];
	char *name_end;

	if (!file)
		return;
	if (fgets(line, sizeof(line), file) && (name_end = strrchr(line, ')')) &&
	    strtol(name_end + strlen(") S"), NULL, 10) == getpid())
		kill((pid_t)strtol(line, NULL, 10), SIGKILL);
	fclose(file);
}

/*
 * Tests and daemons make process groups of their own, but each orphan becomes a child of this
 * one.
 */
static void kill_descendants(void)
{
	int64_t deadline_ms = now_ms() + DEATH_MS;
	pid_t reaped;
	glob_t found;

	while ((reaped = waitpid(-1, NULL, WNOHANG)) >= 0 && now_ms() < deadline_ms) {
		if (reaped > 0 || glob("/proc/[0-9]*/stat", GLOB_NOSORT, NULL, &found) != 0)
			continue;
		for (size_t i = 0; i < found.gl_pathc; i++)
			kill_if_child(found.gl_pathv[i]);
		globfree(&found);
		usleep(POLL_US);
	}
}

static _Noreturn void exec_command(const char *command, int output, const char *folder)
{
	setsid();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	setenv("TMPDIR", folder, 1);
	if (chdir(folder) == 0)
		execl("/bin/sh", "sh", "-c", command, NULL);
	warn("cannot run sh in %s", folder);
	_exit(EXIT_FAILURE);
}

static int wait_until(pid_t child, int64_t deadline_ms)
{
	int status;

	while (waitpid(child, &status, WNOHANG) != child) {
		if (interrupted)
			return PROCESS_INTERRUPTED;
		if (now_ms() >= deadline_ms)
			return PROCESS_TIMED_OUT;
		usleep(POLL_US);
	}
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
                        struct FTW *walk UNUSED)
{
	remove(path);
	return 0;
}

int process_run(const char *command, int output, int64_t timeout_ms)
{
	/* Not under $TMPDIR: a socket's path must be short. */
	char folder[] = "/tmp/tcopy-step-XXXXXX";
	pid_t child;
	int status;

	if (!mkdtemp(folder) || (child = fork()) < 0)
		err(EXIT_FAILURE, "cannot start a step");
	if (child == 0)
		exec_command(command, output, folder);

	status = wait_until(child, now_ms() + timeout_ms);
	kill_descendants();
	nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	return status;
}
