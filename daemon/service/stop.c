#include "daemon/service/stop.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/connection/peer.h"
#include "daemon/persist/notify.h"
#include "src/base/log.h"

/* Only a user's instance of systemd sets that variable. */
static const char *systemctl_command(void)
{
	return getenv("MANAGERPID") ? "systemctl --user stop tcopyd.socket tcopyd.service"
	                            : "sudo systemctl stop tcopyd.socket tcopyd.service";
}

static int check_may_stop(bool is_managed, uid_t uid, struct error *error)
{
	if (uid != geteuid() && uid != 0)
		error_set(error, ERROR_PERMISSION_DENIED,
		          "the daemon belongs to uid %u, not to uid %u%s", geteuid(), uid,
		          is_managed ? ", and systemd runs it" : "");
	else if (is_managed)
		error_set(error, ERROR_UNSUPPORTED, "systemd would start the daemon again");
	else
		return 0;

	if (is_managed)
		error_append(error, ": run `%s`", systemctl_command());
	return -1;
}

/*
 * Makes a pipe that ends when this process and its supervisor have let go of the socket. The
 * writing end is never closed here.
 */
static int open_stop_pipe(struct stopper *stopper, struct error *error)
{
	int ends[2];
	int r = 0;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(error, errno, "the daemon cannot make a pipe");
	if (stopper->is_supervised)
		r = notify_send(stopper->keeper_socket, "FDSTORE=1\nFDNAME=stop-pipe", ends[1]);
	if (r < 0) {
		close(ends[0]);
		close(ends[1]);
		return error_errno(error, -r, "the daemon cannot reach its supervisor");
	}
	stopper->pipe = ends[0];
	return 0;
}

/* The supervisor made the keeper's socket. If it has died, the parent is another process. */
static pid_t first_to_stop(const struct stopper *stopper)
{
	pid_t parent = getppid();

	return stopper->is_supervised && parent > 0 &&
	                       parent == peer_get_pid(stopper->keeper_socket)
	               ? parent
	               : getpid();
}

int stopper_stop(struct stopper *stopper, const struct credentials *user, int *pipe_fd,
                 struct error *error)
{
	pid_t pid = first_to_stop(stopper);

	if (check_may_stop(stopper->is_managed, user->uid, error) < 0 ||
	    (stopper->pipe < 0 && open_stop_pipe(stopper, error) < 0))
		return -1;
	*pipe_fd = fcntl(stopper->pipe, F_DUPFD_CLOEXEC, 0);
	if (*pipe_fd < 0)
		return error_errno(error, errno, "the daemon cannot make a pipe");

	log_info("pid %d (uid %u) stops the daemon", user->pid, user->uid);
	/* The event loop sends the reply before it looks at signals again. */
	kill(pid, SIGCONT);
	kill(pid, SIGTERM);
	return 0;
}
