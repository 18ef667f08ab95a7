/*
 * The command run. The signals that would end this process are blocked and taken one at a time, so
 * that every way out leads past the clean-up.
 */
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/ctl/command.h"

/* As a shell exits. */
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128

#define FOLDER_TEMPLATE "/tcopy-XXXXXX"
#define SOCKET_NAME "/tcopy.sock"
#define SOCKET_PATH_SIZE sizeof(((struct sockaddr_un *)NULL)->sun_path)

#define CONNECT_INTERVAL_NS 2000000
#define STOP_TIMEOUT_SECONDS 10

struct run {
	char folder[SOCKET_PATH_SIZE - sizeof(SOCKET_NAME) + 1];
	char socket[SOCKET_PATH_SIZE];
	sigset_t signals;       /* those that are blocked and waited for */
	sigset_t original_mask; /* what the children get */
	pid_t daemon;           /* 0 unless it has yet to be reaped; it leads a process group */
	int signal;             /* that came while the daemon was starting */
};

static int exit_status_of(int wait_status)
{
	return WIFSIGNALED(wait_status) ? EXIT_SIGNAL_BASE + WTERMSIG(wait_status)
	                                : WEXITSTATUS(wait_status);
}

static void block_signals(struct run *run)
{
	static const int numbers[] = { SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
		                       SIGALRM, SIGUSR1, SIGUSR2, SIGPIPE };

	sigemptyset(&run->signals);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		sigaddset(&run->signals, numbers[i]);
	sigprocmask(SIG_BLOCK, &run->signals, &run->original_mask);

	/* If it were inherited as ignored, the children's exit statuses would be lost. */
	signal(SIGCHLD, SIG_DFL);
}

static int make_folder(struct run *run)
{
	const char *parent = getenv("TMPDIR");

	/* The socket's path must fit an address, and hold wherever the command goes. */
	if (!parent || *parent != '/' ||
	    strlen(parent) + sizeof(FOLDER_TEMPLATE) > sizeof(run->folder))
		parent = P_tmpdir;

	snprintf(run->folder, sizeof(run->folder), "%s" FOLDER_TEMPLATE, parent);
	if (!mkdtemp(run->folder))
		return fail("cannot make a folder in '%s': %s", parent, strerror(errno));

	snprintf(run->socket, sizeof(run->socket), "%s" SOCKET_NAME, run->folder);
	return 0;
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
	return remove(path);
}

/* The tcopyd beside this executable, which is of the same version, or else the one on PATH. */
static const char *find_daemon(char path[PATH_MAX])
{
	ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof("tcopyd"));
	char *slash = length > 0 ? memrchr(path, '/', length) : NULL;

	if (!slash)
		return "tcopyd";
	memcpy(slash + 1, "tcopyd", sizeof("tcopyd"));
	return access(path, X_OK) == 0 ? path : "tcopyd";
}

static _Noreturn void become_daemon(const struct run *run, const struct arguments *arguments,
                                    pid_t parent)
{
	char path[PATH_MAX];
	const char *ours[] = { find_daemon(path), "--socket", run->socket, "--log-level",
		               "warning" };
	size_t n_words = ARRAY_SIZE(ours) + arguments->n_daemon_words;
	const char **words = allocate((n_words + 1) * sizeof(*words));

	memcpy(words, ours, sizeof(ours));
	memcpy(words + ARRAY_SIZE(ours), arguments->daemon_words,
	       arguments->n_daemon_words * sizeof(*words));
	words[n_words] = NULL;

	/* Out of reach of the terminal's Ctrl-C, but gone when its parent is, even by SIGKILL. */
	setsid();
	signal(SIGTERM, SIG_DFL);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);

	/* Whatever service this runs in, the daemon is not that service. */
	unsetenv("NOTIFY_SOCKET");
	sigprocmask(SIG_SETMASK, &run->original_mask, NULL);
	execvp(words[0], (char **)words);
	complain("cannot run tcopyd, from beside tcopyctl or from PATH: %s", strerror(errno));
	_exit(EXIT_NOT_FOUND);
}

/* Gives the daemon's exit status if it has just ended, or else -1. */
static int reap_daemon(struct run *run)
{
	int wait_status;

	if (run->daemon == 0 || waitpid(run->daemon, &wait_status, WNOHANG) <= 0)
		return -1;

	run->daemon = 0;
	return exit_status_of(wait_status);
}

/* Gives a signal that would have ended this process, or 0. */
static int take_signal(const struct run *run, long wait_ns)
{
	sigset_t signals = run->signals;

	sigdelset(&signals, SIGCHLD);
	return MAX(sigtimedwait(&signals, NULL, &(struct timespec){ .tv_nsec = wait_ns }), 0);
}

static bool has_no_signal(void *context, uint64_t done_bytes __attribute__((unused)),
                          uint64_t total_bytes __attribute__((unused)))
{
	struct run *run = context;

	run->signal = take_signal(run, 0);
	return run->signal == 0;
}

static int wait_for_daemon(struct run *run)
{
	tcopy_connect_options options = { .size = sizeof(options), .socket = run->socket };
	tcopy_client *client;
	tcopy_status status;

	tcopy_set_interrupt((tcopy_interrupt){ has_no_signal, run });
	while ((status = tcopy_connect(&options, &client)) == TCOPY_ERROR_DISCONNECTED &&
	       (run->signal = take_signal(run, CONNECT_INTERVAL_NS)) == 0) {
		int exit_status = reap_daemon(run);

		if (exit_status >= 0) {
			complain("cannot start a daemon: tcopyd exited with status %d",
			         exit_status);
			return exit_status == EXIT_USAGE ? EXIT_USAGE : EXIT_FAILURE;
		}
	}
	if (run->signal != 0)
		return EXIT_SIGNAL_BASE + run->signal;
	if (status != TCOPY_OK)
		return fail_to("connect to the new daemon");

	tcopy_disconnect(client);
	return 0;
}

static int start_daemon(struct run *run, const struct arguments *arguments)
{
	pid_t parent = getpid();
	pid_t child = fork();

	if (child < 0)
		return fail("cannot start a daemon: %s", strerror(errno));
	if (child == 0)
		become_daemon(run, arguments, parent);

	run->daemon = child;
	return wait_for_daemon(run);
}

/* A daemon with a state folder writes its persistent names back, however long that takes. */
static void stop_daemon(struct run *run, bool has_state)
{
	const struct timespec timeout = { .tv_sec = STOP_TIMEOUT_SECONDS };

	if (run->daemon != 0) {
		kill(run->daemon, SIGCONT);
		kill(run->daemon, SIGTERM);
	}
	while (run->daemon != 0 && reap_daemon(run) < 0)
		if (sigtimedwait(&run->signals, NULL, has_state ? NULL : &timeout) < 0 &&
		    errno == EAGAIN)
			kill(-run->daemon, SIGKILL);
}

/* The terminal sends these to the command as well, and a second Ctrl-C means more than a first. */
static bool is_from_keyboard(const siginfo_t *info)
{
	return info->si_code == SI_KERNEL &&
	       (info->si_signo == SIGINT || info->si_signo == SIGQUIT);
}

static int wait_for_command(struct run *run, pid_t command)
{
	int wait_status = 0;

	while (waitpid(command, &wait_status, WNOHANG) == 0) {
		int daemon_status = reap_daemon(run);
		siginfo_t info;

		if (daemon_status >= 0)
			complain("the private daemon exited early, with status %d", daemon_status);
		if (sigwaitinfo(&run->signals, &info) > 0 && info.si_signo != SIGCHLD &&
		    !is_from_keyboard(&info))
			kill(command, info.si_signo);
	}
	return exit_status_of(wait_status);
}

static int run_command(struct run *run, const char **words)
{
	posix_spawnattr_t attributes;
	pid_t command;
	int number;

	if (setenv("TCOPY_SOCKET", run->socket, true) < 0)
		return fail("cannot set TCOPY_SOCKET: %s", strerror(errno));

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &run->original_mask);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	number = posix_spawnp(&command, words[0], NULL, &attributes, (char **)words, environ);
	posix_spawnattr_destroy(&attributes);

	if (number != 0) {
		complain("cannot run '%s': %s", words[0], strerror(number));
		return number == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
	}
	return wait_for_command(run, command);
}

int command_run(tcopy_client *client __attribute__((unused)), const struct arguments *arguments)
{
	struct run run = { 0 };
	int status;

	if (arguments->socket)
		return command_misused(
			arguments->command,
			"a private daemon has a socket of its own: leave out --socket");

	block_signals(&run);
	if (make_folder(&run) != 0)
		return EXIT_FAILURE;

	status = start_daemon(&run, arguments);
	if (status == 0)
		status = run_command(&run, arguments->operands);

	stop_daemon(&run, arguments->given & OPTION(STATE_DIR));
	nftw(run.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	return status;
}
