/* This process starts no thread and loads no driver, so a forked child may do both. */
#include "client/ctl/isolation.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tcopy.h>
#include <unistd.h>

#include "client/ctl/clock.h"

#define REPORT_BYTES 65536
#define WAIT_INTERVAL_US 1000
/* Even SIGKILL may not end a process that is stuck inside the kernel's driver. */
#define REAP_TIMEOUT_S 2

static bool reap(pid_t child, double timeout_s, int *wait_status)
{
	double deadline_s = now_s() + timeout_s;

	while (waitpid(child, wait_status, WNOHANG) != child) {
		if (now_s() > deadline_s)
			return false;
		usleep(WAIT_INTERVAL_US);
	}
	return true;
}

/* Leaves the report in @shared, or else the library's error. */
static _Noreturn void become_check(const char *socket, const char *name, char *shared)
{
	tcopy_connect_options options = { .size = sizeof(options), .socket = socket };
	char *json;
	bool done;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	done = tcopy_report_check(&options, name, &json) == TCOPY_OK;
	snprintf(shared, REPORT_BYTES, "%s", done ? json : tcopy_last_error());
	_exit(done ? EXIT_SUCCESS : EXIT_FAILURE);
}

static json_t *await_check(pid_t child, double timeout_s, const char *shared, struct phrase *fate)
{
	int wait_status;

	if (!reap(child, timeout_s, &wait_status)) {
		kill(child, SIGKILL);
		reap(child, REAP_TIMEOUT_S, &wait_status);
		sprintf(fate->chars, "it hangs for over %g s (--timeout)", timeout_s);
		return NULL;
	}
	if (WIFSIGNALED(wait_status)) {
		sprintf(fate->chars, "it crashed: %.100s", strsignal(WTERMSIG(wait_status)));
		return NULL;
	}
	sprintf(fate->chars, "it ended with status %d and no report: %.1024s",
	        WEXITSTATUS(wait_status), shared);
	return json_loads(shared, 0, NULL);
}

json_t *isolation_run_check(const char *socket, const char *name, double timeout_s,
                            struct phrase *fate)
{
	/* Unlike a pipe, this takes none of the descriptors that a check counts. */
	char *shared = mmap(NULL, REPORT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
	                    -1, 0);
	json_t *report = NULL;
	pid_t child;

	/* If it were inherited as ignored, the child's exit status would be lost. */
	signal(SIGCHLD, SIG_DFL);
	child = shared == MAP_FAILED ? -1 : fork();
	if (child == 0)
		become_check(socket, name, shared);

	if (child < 0)
		sprintf(fate->chars, "it cannot be started: %.100s", strerror(errno));
	else
		report = await_check(child, timeout_s, shared, fate);
	if (shared != MAP_FAILED)
		munmap(shared, REPORT_BYTES);
	return report;
}
