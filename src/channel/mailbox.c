#include "src/channel/mailbox.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A letter for each reader must fit, at about a KiB each in the kernel. */
#define BUFFER_BYTES (512 * KIB)

struct envelope {
	struct msghdr header;
	struct iovec text;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct letter_fds))];
};

static void envelope_init(struct envelope *envelope, const struct letter *letter)
{
	*envelope = (struct envelope){ .text = { (void *)letter, sizeof(*letter) } };
	envelope->header = (struct msghdr){ .msg_iov = &envelope->text,
		                            .msg_iovlen = 1,
		                            .msg_control = envelope->control,
		                            .msg_controllen = sizeof(envelope->control) };
}

int mailbox_create(int ends[2], struct error *error)
{
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, errno, "the daemon cannot make a channel's mailbox");

	setsockopt(ends[MAILBOX_DAEMONS_END], SOL_SOCKET, SO_SNDBUF, &(int){ BUFFER_BYTES },
	           sizeof(int));
	shutdown(ends[MAILBOX_DAEMONS_END], SHUT_RD);
	return 0;
}

int mailbox_send(int end, const struct letter *letter, struct letter_fds fds, struct error *error)
{
	struct envelope envelope;
	struct cmsghdr *rights;

	envelope_init(&envelope, letter);
	rights = CMSG_FIRSTHDR(&envelope.header);
	rights->cmsg_len = CMSG_LEN(sizeof(fds));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &fds, sizeof(fds));
	if (sendmsg(end, &envelope.header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return error_errno(error, errno, "the daemon cannot tell the writer of a reader");
	return 0;
}

int mailbox_receive(int end, struct letter *letter, struct letter_fds *fds, struct error *error)
{
	const struct cmsghdr *rights;
	struct envelope envelope;
	ssize_t n_read;

	envelope_init(&envelope, letter);
	n_read = recvmsg(end, &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (n_read <= 0)
		return n_read == 0 ? MAILBOX_ENDED : MAILBOX_EMPTY;

	*fds = (struct letter_fds){ -1, -1 };
	rights = CMSG_FIRSTHDR(&envelope.header);
	if (rights)
		memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
	if (fds->line >= 0)
		return MAILBOX_LETTER;

	if (fds->cursor >= 0)
		close(fds->cursor);
	return error_errno(error, EMFILE, "cannot take in a new reader");
}

bool mailbox_clear(int end)
{
	struct letter letter;
	bool had_any = false;

	while (recv(end, &letter, sizeof(letter), MSG_DONTWAIT) > 0)
		had_any = true;
	return had_any;
}
