#include "tests/gpu/probes/peer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_MS 20000
#define FAILED 1
#define SKIPPED 77

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static struct peer peers[8];
static size_t n_peers;
static struct text *own_last_words; /* NULL in the first process */

static _Noreturn void end(int status, struct text cause)
{
	for (size_t i = 0; i < n_peers; i++)
		peer_kill(&peers[i]);
	if (own_last_words)
		*own_last_words = cause;
	else
		puts(cause.chars);
	/* Exit handlers could hang in a broken driver, or print after the cause. */
	_exit(status);
}

void fail(const char *format, ...)
{
	struct text cause;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause.chars, sizeof(cause.chars), format, arguments);
	va_end(arguments);
	end(FAILED, cause);
}

void skip(const char *format, ...)
{
	struct text cause;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause.chars, sizeof(cause.chars), format, arguments);
	va_end(arguments);
	end(SKIPPED, cause);
}

void require(bool succeeded, const char *call)
{
	if (!succeeded)
		fail("%s failed: %s", call, strerror(errno));
}

struct peer *peer_start(const char *name, void (*role)(struct peer *parent))
{
	struct text *last_words = mmap(NULL, sizeof(*last_words), PROT_READ | PROT_WRITE,
	                               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int sockets[2];
	pid_t pid;

	if (n_peers == ARRAY_SIZE(peers))
		fail("a process may start only %zu peers", n_peers);
	require(last_words != MAP_FAILED, "mmap");
	require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0, "socketpair");
	pid = fork();
	require(pid >= 0, "fork");

	if (pid == 0) {
		own_last_words = last_words;
		while (n_peers > 0)
			close(peers[--n_peers].socket);
		close(sockets[0]);
		require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "prctl");
		role(&(struct peer){ .name = "parent", .socket = sockets[1] });
		_exit(0);
	}

	close(sockets[1]);
	peers[n_peers] = (struct peer){ name, pid, sockets[0], last_words };
	return &peers[n_peers++];
}

static bool is_ready_within(const struct peer *peer, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = peer->socket, .events = POLLIN }, 1, timeout_ms) > 0;
}

bool peer_is_ready(const struct peer *peer)
{
	return is_ready_within(peer, 0);
}

static _Noreturn void fail_without(struct peer *peer)
{
	if (peer->pid)
		peer_join(peer);
	fail("the %s ended early", peer->name);
}

void peer_send(struct peer *peer, const void *bytes, size_t n_bytes, int fd)
{
	struct iovec data = { (void *)bytes, n_bytes };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };
	union control control = { .bytes = { 0 } };

	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	if (sendmsg(peer->socket, &message, MSG_NOSIGNAL) < 0) {
		require(errno == EPIPE || errno == ECONNRESET, "sendmsg");
		fail_without(peer);
	}
}

int peer_receive(struct peer *peer, void *bytes, size_t n_bytes)
{
	struct iovec data = { bytes, n_bytes };
	union control control;
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	int fd = -1;

	/* Only a parent loses patience, so that the blame falls on the process that hangs. */
	if (peer->pid && !is_ready_within(peer, PATIENCE_MS))
		fail("the %s hangs: no answer in %d s", peer->name, PATIENCE_MS / 1000);
	if (recvmsg(peer->socket, &message, 0) <= 0)
		fail_without(peer);
	if (CMSG_FIRSTHDR(&message))
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

void peer_notify(struct peer *peer)
{
	peer_send(peer, "", 1, -1);
}

void peer_await(struct peer *peer)
{
	char byte;

	peer_receive(peer, &byte, 1);
}

static int reap(struct peer *peer)
{
	int status = 0;

	waitpid(peer->pid, &status, 0);
	peer->pid = 0;
	return status;
}

const char *peer_outcome(struct peer *peer)
{
	int status;

	if (!is_ready_within(peer, PATIENCE_MS)) {
		peer_kill(peer);
		return "it hangs";
	}

	status = reap(peer);
	if (status == 0)
		return NULL;
	if (WIFSIGNALED(status))
		text_append(peer->last_words, "%s", strsignal(WTERMSIG(status)));
	else if (!peer->last_words->chars[0])
		text_append(peer->last_words, "exit status %d", WEXITSTATUS(status));
	return peer->last_words->chars;
}

void peer_join(struct peer *peer)
{
	const char *cause = peer_outcome(peer);

	if (cause)
		fail("in the %s: %s", peer->name, cause);
}

void peer_kill(struct peer *peer)
{
	if (peer->pid) {
		kill(peer->pid, SIGKILL);
		reap(peer);
	}
}
