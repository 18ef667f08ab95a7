/* posix_spawn() runs no fork handlers and copies no memory, so any thread may come here. */
#include "client/link/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/text.h"
#include "src/device/backend.h"

/* The path is absolute, as the daemon runs in "/". Links stay, so that an upgrade can move them. */
static bool join(const char *folder, size_t length, const char *name, char path[PATH_MAX])
{
	bool is_absolute = length > 0 ? *folder == '/' : *name == '/';
	char current[PATH_MAX] = "";

	return (is_absolute || getcwd(current, sizeof(current))) &&
	       snprintf(path, PATH_MAX, "%s%s%.*s%s%s", current, is_absolute ? "" : "/",
	                (int)length, folder, length > 0 ? "/" : "", name) < PATH_MAX;
}

static bool search(const char *folders, const char *name, char path[PATH_MAX])
{
	while (folders && *folders) {
		size_t length = strcspn(folders, ":");
		struct stat status;

		if (length > 0 && join(folders, length, name, path) && stat(path, &status) == 0 &&
		    S_ISREG(status.st_mode) && access(path, X_OK) == 0)
			return true;
		folders += length + (folders[length] == ':');
	}
	return false;
}

static int find_program(const char *program, char path[PATH_MAX], struct error *error)
{
	const char *name = program ? program : "tcopyd";

	if (strchr(name, '/'))
		return join("", 0, name, path) ? 0
		                               : error_set(error, ERROR_INVALID_ARGUMENT,
		                                           "cannot find the whole path of %s",
		                                           text_quote(name).chars);
	if (search(secure_getenv("PATH"), name, path) || search(BINDIR, name, path))
		return 0;
	return error_set(error, ERROR_NOT_FOUND, "there is no program %s on PATH or in %s",
	                 text_quote(name).chars, text_quote(BINDIR).chars);
}

/* The daemon serves every GPU, and the caller's service manager is not the daemon's. */
static bool is_callers_own(const char *variable)
{
	static const char *const starts[] = { "NOTIFY_SOCKET=", "FDSTORE=", "WATCHDOG_",
		                              "LISTEN_" };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (strncmp(variable, starts[i], strlen(starts[i])) == 0)
			return true;
	FOR_EACH_GPU_BACKEND(backend) {
		const char *name = backend->visible_variable;

		if (name && strncmp(variable, name, strlen(name)) == 0 &&
		    variable[strlen(name)] == '=')
			return true;
	}
	return false;
}

/* Pass the list, and not its strings, to free(). */
static char **environment_new(void)
{
	size_t count = 0, n_kept = 0;
	char **list;

	while (environ && environ[count])
		count++;
	list = calloc(count + 1, sizeof(*list));
	for (size_t i = 0; list && i < count; i++)
		if (!is_callers_own(environ[i]))
			list[n_kept++] = environ[i];
	return list;
}

/* These return 0 or an errno. The log goes first, as it may be descriptor 0 or 1. */
static int add_actions(posix_spawn_file_actions_t *actions, int log_fd)
{
	return posix_spawn_file_actions_adddup2(actions, log_fd, STDERR_FILENO)
	       ?: posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1)
	       ?: posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDWR, 0)
	       ?: posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, STDOUT_FILENO)
	       ?: posix_spawn_file_actions_addchdir_np(actions, "/");
}

static int spawn(char **words, char **environment, int log_fd, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	int number;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
	                                              POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);
	number = add_actions(&actions, log_fd);
	if (number == 0)
		number = posix_spawn(pid, words[0], &actions, &attributes, words, environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return number;
}

int launcher_spawn(const char *program, const char *socket, int log_fd, pid_t *pid,
                   struct error *error)
{
	char path[PATH_MAX];
	/* Nothing trims the log, so it has no line for each publish. */
	char *words[] = {
		path, "--detach", "--log-level=warning", "--socket", (char *)socket, NULL
	};
	char **environment;
	int number;

	if (find_program(program, path, error) < 0)
		return -1;
	environment = environment_new();
	if (!environment)
		return error_no_memory(error);

	number = spawn(words, environment, log_fd, pid);
	free(environment);
	return number == 0 ? 0
	                   : error_errno(error, number, "cannot run %s", text_quote(path).chars);
}
