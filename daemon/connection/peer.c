#include "daemon/connection/peer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux 6.5, and newer than some C libraries' headers. */
#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

int peer_get_credentials(int socket, struct credentials *credentials, struct error *error)
{
	socklen_t size = sizeof(struct ucred);
	gid_t *groups = NULL;
	struct ucred peer;

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return error_errno(error, errno, "cannot tell who a client is");

	size = 0;
	if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) < 0 && errno == ERANGE) {
		groups = malloc(size);
		if (!groups || getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0) {
			free(groups);
			return error_errno(error, errno, "cannot tell a client's groups");
		}
	}

	*credentials = (struct credentials){ peer.pid, peer.uid, peer.gid, groups,
		                             groups ? size / sizeof(*groups) : 0 };
	return 0;
}

int peer_copy_credentials(const struct credentials *original, struct credentials *copy,
                          struct error *error)
{
	gid_t *groups = calloc(original->n_groups + 1, sizeof(*groups));

	if (!groups)
		return error_no_memory(error);

	for (size_t i = 0; i < original->n_groups; i++)
		groups[i] = original->groups[i];
	*copy = *original;
	copy->groups = groups;
	return 0;
}

pid_t peer_get_pid(int socket)
{
	socklen_t size = sizeof(struct ucred);
	struct ucred peer;

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}

int peer_watch_death(int socket, pid_t pid)
{
	socklen_t size = sizeof(int);
	int fd;

	if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &fd, &size) == 0)
		return fd;
	if (errno == ESRCH || pid == 0)
		return -errno;

	/*
	 * If the number has passed to another process, the peer is dead, and the proof only
	 * late.
	 */
	fd = (int)syscall(SYS_pidfd_open, pid, 0);
	return fd >= 0 ? fd : -errno;
}
