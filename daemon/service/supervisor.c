/*
 * It holds everyone's names, so it does as little as it can: no threads, no CUDA, and not a byte
 * from a client. It owns the listening socket, so that those who connect during a restart just
 * wait.
 */
#include "daemon/service/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/disk/claim.h"
#include "daemon/disk/scan.h"
#include "daemon/persist/notify.h"
#include "daemon/service/descriptor_store.h"
#include "daemon/service/endpoint.h"
#include "src/base/log.h"

#define FIRST_BACK_OFF_MS 100
#define LAST_BACK_OFF_MS 10000
/* For the daemon to finish its copies, after which it is killed unless it asks for more. */
#define STOP_MS 30000
#define OWN_DESCRIPTORS 32
#define EXIT_SIGNAL_BASE 128
#define NEVER INT64_MAX

struct supervisor {
	char **arguments;
	sigset_t original_mask;
	int signals;
	int starter; /* whoever waits to hear that the first daemon is ready, or -1 */
	bool has_served;
	struct descriptor_store store;
	size_t capacity;
	bool is_stopping;
	int64_t back_off_ms;
	int64_t due_ms; /* to start the daemon, or if it runs, to kill it */

	pid_t daemon; /* 0 if none runs */
	int messages;
	bool is_ready, was_told_to_stop;
	bool has_failed_to_stop;
	int exit_status;
};

int exit_status_of(int wait_status)
{
	return WIFSIGNALED(wait_status) ? EXIT_SIGNAL_BASE + WTERMSIG(wait_status)
	                                : WEXITSTATUS(wait_status);
}

/* By the path that started the supervisor, which after an upgrade leads to another program. */
static _Noreturn void become_daemon(const struct supervisor *supervisor, pid_t parent)
{
	const char *path = (const char *)getauxval(AT_EXECFN);
	struct error error;

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);

	/* The descriptors that are handed over may take the place of the log's. */
	log_deinit();
	unsetenv("NOTIFY_SOCKET");
	unsetenv("WATCHDOG_USEC");
	if (environment_set_number("FDSTORE", supervisor->capacity) < 0) {
		error_no_memory(&error);
	} else if (descriptor_store_hand_over(&supervisor->store, &error) == 0) {
		signal(SIGTERM, SIG_DFL);
		sigprocmask(SIG_SETMASK, &supervisor->original_mask, NULL);
		execv(path, supervisor->arguments);
		error_errno(&error, errno, "cannot run %s", text_quote(path).chars);
	}
	log_error("%s", error.message);
	_exit(EXIT_FAILURE);
}

static void back_off(struct supervisor *supervisor, const char *what_happened)
{
	supervisor->back_off_ms = MIN(MAX(2 * supervisor->back_off_ms, FIRST_BACK_OFF_MS),
	                              LAST_BACK_OFF_MS);
	supervisor->due_ms = now_ms() + supervisor->back_off_ms;
	log_error("%s; trying again in %.1f s", what_happened,
	          (double)supervisor->back_off_ms / 1000);
}

static int start_daemon(struct supervisor *supervisor, struct error *error)
{
	pid_t parent = getpid();
	pid_t child = -1;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, errno, "cannot start the daemon");
	if (descriptor_store_add(&supervisor->store, INHERITED_NOTIFY, ends[1], error) == 0 &&
	    (child = fork()) < 0)
		error_errno(error, errno, "cannot start the daemon");
	if (child == 0)
		become_daemon(supervisor, parent);

	descriptor_store_remove(&supervisor->store, INHERITED_NOTIFY);
	if (child < 0) {
		close(ends[0]);
		return -1;
	}
	supervisor->daemon = child;
	supervisor->messages = ends[0];
	supervisor->is_ready = supervisor->was_told_to_stop = false;
	supervisor->due_ms = NEVER;
	return 0;
}

static void stop_daemon(struct supervisor *supervisor)
{
	if (supervisor->daemon == 0) {
		supervisor->due_ms = 0;
	} else if (!supervisor->was_told_to_stop) {
		/* Sent second, SIGCONT could hang LeakSanitizer, which stops a process at exit. */
		kill(supervisor->daemon, SIGCONT);
		kill(supervisor->daemon, SIGTERM);
		supervisor->was_told_to_stop = true;
		supervisor->due_ms = now_ms() + STOP_MS;
	}
}

static void on_ready(struct supervisor *supervisor)
{
	supervisor->is_ready = supervisor->has_served = true;
	supervisor->back_off_ms = 0;
	if (supervisor->starter >= 0) {
		notify_send(supervisor->starter, "READY=1", -1);
		close(supervisor->starter);
		supervisor->starter = -1;
	}
}

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/* The daemon must not live to see the barrier pass, and answer a publish that would be lost. */
static void keep(struct supervisor *supervisor, const char *name, int fd)
{
	struct error error;

	if (descriptor_store_add(&supervisor->store, name, fd, &error) == 0)
		return;

	log_error("cannot keep a descriptor: %s", error.message);
	if (supervisor->daemon != 0)
		kill(supervisor->daemon, SIGKILL);
}

/* A descriptor that is not stored is closed, which is all that BARRIER=1 asks. */
static void take_messages(struct supervisor *supervisor)
{
	char message[256];
	int fd;

	while (notify_receive(supervisor->messages, message, sizeof(message), &fd) > 0) {
		char *name = strstr(message, "\nFDNAME=");

		name = name ? name + strlen("\nFDNAME=") : NULL;
		if (name && fd >= 0 && starts_with(message, "FDSTORE=1")) {
			keep(supervisor, name, fd);
			continue;
		}
		if (name && starts_with(message, "FDSTOREREMOVE=1"))
			descriptor_store_remove(&supervisor->store, name);
		if (starts_with(message, "READY=1"))
			on_ready(supervisor);
		if (supervisor->daemon != 0 && starts_with(message, NOTIFY_MORE_TIME) &&
		    supervisor->due_ms != NEVER)
			supervisor->due_ms = now_ms() + STOP_MS;
		if (fd >= 0)
			close(fd);
	}
}

static void on_daemon_gone(struct supervisor *supervisor, int wait_status)
{
	struct text what = { "" };

	text_append(&what, "the daemon, pid %d, ", supervisor->daemon);
	if (WIFSIGNALED(wait_status))
		text_append(&what, "was ended by SIG%s",
		            sigabbrev_np(WTERMSIG(wait_status)) ?: "RT");
	else
		text_append(&what, "exited with status %d", WEXITSTATUS(wait_status));
	supervisor->daemon = 0;
	supervisor->due_ms = 0;
	take_messages(supervisor);
	close(supervisor->messages);
	supervisor->messages = -1;

	if (supervisor->was_told_to_stop) {
		supervisor->has_failed_to_stop = supervisor->is_stopping && supervisor->is_ready &&
		                                 wait_status != 0;
		log_write(wait_status ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG, "%s", what.chars);
	} else if (supervisor->is_ready) {
		log_warning("%s; restarting it", what.chars);
	} else if (supervisor->has_served) {
		text_append(&what, " before it was ready");
		back_off(supervisor, what.chars);
	} else {
		/* There are no names to keep, and a daemon that exits has said why. */
		log_write(WIFSIGNALED(wait_status) ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG,
		          "%s before it was ready", what.chars);
		supervisor->exit_status = exit_status_of(wait_status);
		supervisor->is_stopping = true;
	}
}

/* As a container's first process, it has orphans to reap too. */
static void take_signals(struct supervisor *supervisor)
{
	struct signalfd_siginfo info;
	int wait_status;
	pid_t child;

	while (read(supervisor->signals, &info, sizeof(info)) > 0) {
		if (info.ssi_signo == SIGCHLD)
			continue;
		if (info.ssi_signo == SIGHUP)
			log_info("restarting the daemon, on SIGHUP");
		else
			supervisor->is_stopping = true;
		stop_daemon(supervisor);
	}
	while ((child = waitpid(-1, &wait_status, WNOHANG)) > 0)
		if (child == supervisor->daemon)
			on_daemon_gone(supervisor, wait_status);
}

static int supervise(struct supervisor *supervisor, struct error *error)
{
	while (supervisor->daemon != 0 || !supervisor->is_stopping) {
		struct pollfd sources[] = { { supervisor->signals, POLLIN, 0 },
			                    { supervisor->messages, POLLIN, 0 } };
		int64_t wait_ms = supervisor->due_ms - now_ms();

		if (wait_ms > 0) {
			poll(sources, ARRAY_SIZE(sources),
			     supervisor->due_ms == NEVER ? -1 : (int)wait_ms);
			take_messages(supervisor);
			take_signals(supervisor);
		} else if (supervisor->daemon != 0) {
			kill(supervisor->daemon, SIGKILL);
			supervisor->due_ms = NEVER;
		} else if (start_daemon(supervisor, error) < 0) {
			if (!supervisor->has_served)
				return -1;
			back_off(supervisor, error->message);
		}
	}
	if (supervisor->has_failed_to_stop)
		return error_set(error, ERROR_SYSTEM, "the daemon did not stop cleanly");
	return supervisor->exit_status;
}

/* The names end with it, and so do the files of those that are not persistent. */
static int supervise_in_folder(struct supervisor *supervisor, const char *path, struct error *error)
{
	struct claim claim;
	int r = claim_init(&claim, path, CLAIMANT_SUPERVISOR, error);

	if (r == 0)
		r = supervise(supervisor, error);
	if (supervisor->has_served)
		directory_tidy(&claim.directory);
	claim_deinit(&claim);
	return r;
}

static int supervisor_init(struct supervisor *supervisor, const struct endpoint *endpoint,
                           struct error *error)
{
	struct rlimit limit = { 0 };
	sigset_t signals;
	int copy;

	if (environment_number("WATCHDOG_PID") == (uint64_t)getpid())
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "--supervise does not answer systemd's watchdog: leave it out, "
		                 "for the unit keeps the names itself");

	getrlimit(RLIMIT_NOFILE, &limit);
	supervisor->capacity = MIN(MAX(limit.rlim_cur, OWN_DESCRIPTORS + 1) - OWN_DESCRIPTORS,
	                           STORE_CAPACITY);

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, &supervisor->original_mask);
	supervisor->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (supervisor->signals < 0 || (copy = fcntl(endpoint->fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_errno(error, errno, "cannot start the supervisor");
	return descriptor_store_add(&supervisor->store,
	                            endpoint->bound ? INHERITED_LISTENER : "activated", copy,
	                            error);
}

int supervisor_run(char **arguments, const struct options *options, struct inheritance *inheritance,
                   int starter, struct error *error)
{
	struct supervisor supervisor = { .arguments = arguments,
		                         .starter = starter,
		                         .messages = -1 };
	struct endpoint endpoint;
	int r = endpoint_init(&endpoint, options, inheritance, error);

	if (r == 0)
		r = supervisor_init(&supervisor, &endpoint, error);
	if (r == 0)
		r = options->state_dir ? supervise_in_folder(&supervisor, options->state_dir, error)
		                       : supervise(&supervisor, error);
	/* In this order: the end of a pipe in the store tells a client that the socket is free. */
	endpoint_deinit(&endpoint);
	descriptor_store_deinit(&supervisor.store);
	return r;
}
