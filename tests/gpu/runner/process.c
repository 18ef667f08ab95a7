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

/* A process that is stuck inside a driver may never die. */
#define DEATH_MS 3000

static volatile sig_atomic_t interrupted;

static void on_signal(int number UNUSED)
{
	interrupted = 1;
}

void process_set_up(void)
{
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

/* Tests and daemons make process groups of their own, but each orphan becomes the guard's child. */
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
		usleep(PROCESS_POLL_US);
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

static int exit_status_of(int wait_status)
{
	return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
                        struct FTW *walk UNUSED)
{
	remove(path);
	return 0;
}

static _Noreturn void guard_command(const char *command, int output)
{
	/* Not under $TMPDIR: a socket's path must be short. */
	char folder[] = "/tmp/tcopy-step-XXXXXX";
	int status = 128 + SIGKILL;
	pid_t child;

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (!mkdtemp(folder) || (child = fork()) < 0) {
		dprintf(output, "cannot start the step: %m\n");
		_exit(EXIT_FAILURE);
	}
	if (child == 0)
		exec_command(command, output, folder);

	while (!interrupted && !process_has_ended(child, &status))
		usleep(PROCESS_POLL_US);
	kill_descendants();
	nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	_exit(status);
}

pid_t process_start(const char *command, int output)
{
	pid_t guard = fork();

	if (guard < 0)
		err(EXIT_FAILURE, "cannot start a step");
	if (guard == 0)
		guard_command(command, output);
	return guard;
}

void process_stop(pid_t guard)
{
	kill(guard, SIGTERM);
}

bool process_has_ended(pid_t guard, int *status)
{
	int wait_status;

	if (waitpid(guard, &wait_status, WNOHANG) != guard)
		return false;
	*status = exit_status_of(wait_status);
	return true;
}

int process_wait(pid_t guard)
{
	int status;

	while (!process_has_ended(guard, &status))
		usleep(PROCESS_POLL_US);
	return status;
}
