/* Stop: the daemon ends as on SIGTERM, and its supervisor with it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/persist/notify.h"
#include "daemon/requests/requests.h"
#include "daemon/connection/peer.h"
#include "daemon/service/server.h"
#include "src/base/log.h"

/* Only a user's instance of systemd sets that variable. */
static const char *systemctl_command(void)
{
	return getenv("MANAGERPID") ? "systemctl --user stop tcopyd.socket tcopyd.service"
	                            : "sudo systemctl stop tcopyd.socket tcopyd.service";
}

static int check_may_stop(const struct connection *connection, struct error *error)
{
	bool is_managed = connection->server->is_managed;
	uid_t uid = connection->peer.uid;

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
static int open_stop_pipe(struct server *server, struct error *error)
{
	int ends[2];
	int r = 0;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(error, errno, "the daemon cannot make a pipe");
	if (server->is_supervised)
		r = notify_send(server->recovery.keeper.socket, "FDSTORE=1\nFDNAME=stop-pipe",
		                ends[1]);
	if (r < 0) {
		close(ends[0]);
		close(ends[1]);
		return error_errno(error, -r, "the daemon cannot reach its supervisor");
	}
	server->stop_pipe = ends[0];
	return 0;
}

/* The supervisor made the keeper's socket. If it has died, the parent is another process. */
static pid_t first_to_stop(const struct server *server)
{
	pid_t parent = getppid();

	return server->is_supervised && parent > 0 &&
	                       parent == peer_get_pid(server->recovery.keeper.socket)
	               ? parent
	               : getpid();
}

int request_stop(const struct call *call, const Tcopy__Request *request UNUSED, struct error *error)
{
	struct connection *connection = call->connection;
	struct server *server = connection->server;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	pid_t pid = first_to_stop(server);
	int fd;

	if (check_may_stop(connection, error) < 0 ||
	    (server->stop_pipe < 0 && open_stop_pipe(server, error) < 0))
		return -1;
	fd = fcntl(server->stop_pipe, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return error_errno(error, errno, "the daemon cannot make a pipe");

	log_info("pid %d (uid %u) stops the daemon", connection->peer.pid, connection->peer.uid);
	call_reply_with_fd(call, &reply, fd);
	/* The event loop sends the reply before it looks at signals again. */
	kill(pid, SIGCONT);
	kill(pid, SIGTERM);
	return 0;
}
