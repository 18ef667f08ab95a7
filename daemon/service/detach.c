#include "daemon/service/detach.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/service/supervisor.h"

static _Noreturn void exit_when_ready(pid_t child, int socket)
{
	int wait_status = W_EXITCODE(EXIT_FAILURE, 0);
	char first;

	if (TEMP_FAILURE_RETRY(read(socket, &first, 1)) > 0)
		_exit(EXIT_SUCCESS);
	TEMP_FAILURE_RETRY(waitpid(child, &wait_status, 0));
	_exit(exit_status_of(wait_status));
}

int detach(int *parentp, struct error *error)
{
	int ends[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, errno, "cannot detach");

	/* If it were inherited as ignored, the child's exit status would be lost. */
	signal(SIGCHLD, SIG_DFL);
	child = fork();
	if (child < 0) {
		error_errno(error, errno, "cannot detach");
		close(ends[0]);
		close(ends[1]);
		return -1;
	}

	close(ends[child > 0]);
	if (child > 0)
		exit_when_ready(child, ends[0]);
	setsid();
	/* Whoever reads the command's output would wait for the daemon to end. */
	if (!freopen("/dev/null", "r", stdin) || !freopen("/dev/null", "w", stdout))
		return error_errno(error, errno, "cannot detach");
	*parentp = ends[1];
	return 0;
}
