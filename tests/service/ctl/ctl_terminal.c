#include "tests/service/ctl/ctl_terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

static _Noreturn void exec_job(int terminal, const char *line)
{
	/* Whoever started the tests may have had them ignored. */
	signal(SIGINT, SIG_DFL);
	signal(SIGTERM, SIG_DFL);
	signal(SIGHUP, SIG_DFL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setsid();
	ioctl(terminal, TIOCSCTTY, 0);
	dup2(terminal, STDERR_FILENO);
	execl("/bin/sh", "sh", "-c", line, NULL);
	_exit(EXIT_FAILURE);
}

struct job *job_start(int n_columns, const char *prelude, const char *arguments)
{
	struct winsize size = { .ws_row = 24, .ws_col = (unsigned short)n_columns };
	static struct job job;
	char line[512];

	snprintf(line, sizeof(line), "%s\nexec tcopyctl %s", prelude, arguments);
	job.master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	ck_assert(job.master >= 0 && unlockpt(job.master) == 0);
	job.slave = open(ptsname(job.master), O_RDWR | O_NOCTTY | O_CLOEXEC);
	ck_assert(ioctl(job.slave, TIOCSWINSZ, &size) == 0 && tcflow(job.slave, TCOOFF) == 0);

	job.pid = fork();
	if (job.pid == 0)
		exec_job(job.slave, line);
	ck_assert_int_gt(job.pid, 0);
	return &job;
}

bool job_catches(const struct job *job, int number)
{
	const char *status = shell_ok("cat /proc/%d/status", job->pid);
	const char *caught = strstr(status, "SigCgt:");

	ck_assert_ptr_nonnull(caught);
	return strstr(status, "tcopyctl") &&
	       strtoull(caught + strlen("SigCgt:"), NULL, 16) >> (number - 1) & 1;
}

int job_finish(struct job *job)
{
	size_t length = 0;
	int wait_status;
	ssize_t n_bytes;

	tcflow(job->slave, TCOON);
	close(job->slave);
	while ((n_bytes = read(job->master, job->screen + length,
	                       sizeof(job->screen) - 1 - length)) > 0)
		length += n_bytes;
	job->screen[length] = '\0';
	ck_assert_int_eq(waitpid(job->pid, &wait_status, 0), job->pid);
	close(job->master);
	return wait_status;
}
