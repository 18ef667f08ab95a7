#include "daemon/store/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/work/id.h"
#include "src/base/log.h"

#define CURSOR_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

static void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

int channel_new(const char *name, struct channel **channelp, struct error *error)
{
	struct channel *channel = calloc(1, sizeof(*channel) + strlen(name) + 1);

	if (!channel)
		return error_no_memory(error);

	channel->id = id_next();
	channel->mailbox[0] = channel->mailbox[1] = -1;
	memcpy(channel->name, name, strlen(name) + 1);
	*channelp = channel;
	return 0;
}

void channel_free(struct channel *channel)
{
	if (!channel)
		return;

	close_if_open(channel->mailbox[0]);
	close_if_open(channel->mailbox[1]);
	storage_unref(channel->ring_storage);
	storage_unref(channel->slots_storage);
	free(channel);
}

void channel_init_ring(struct channel *channel)
{
	ring_init(&channel->ring, &channel->settings, range_address(channel->ring_storage->range));
}

bool channel_is_closed(const struct channel *channel)
{
	return channel->is_open_to_readers && channel->ring.header->is_closed;
}

struct member *channel_admitted(const struct channel *channel, unsigned place)
{
	struct member *member = channel->members[place];

	return member && member->is_admitted ? member : NULL;
}

uint64_t member_count_dropped(const struct member *member)
{
	return ring_cursor_count_dropped(member->cursor, &member->channel->ring);
}

struct channel_counts channel_count(const struct channel *channel)
{
	struct channel_counts counts = { .n_dropped = channel->n_dropped };

	if (!channel->is_open_to_readers)
		return counts;

	counts.n_frames = channel->ring.header->n_frames;
	counts.n_bytes = channel->ring.header->n_bytes;
	for (unsigned place = 0; place < RING_MAX_READERS; place++) {
		const struct member *reader = channel_admitted(channel, place);
		uint64_t lag;

		if (!reader)
			continue;
		lag = ring_cursor_count_unread(reader->cursor, &channel->ring);
		counts.max_lag = MAX(counts.max_lag, lag);
		counts.n_dropped += member_count_dropped(reader);
		counts.n_readers++;
	}
	return counts;
}

int member_new(struct channel *channel, const struct letter *who, struct account *account,
               struct member **memberp, struct error *error)
{
	struct member *member = malloc(sizeof(*member));

	if (!member)
		return error_no_memory(error);
	if (account_charge(account, ALLOWANCE_CHANNELS, 1, error) < 0) {
		free(member);
		return -1;
	}

	*member = (struct member){ channel, *who, account, .line = -1, .cursor_fd = -1 };
	channel->members[who->place] = *memberp = member;
	channel->n_members++;
	return 0;
}

void member_free(struct member *member)
{
	member->channel->members[member->who.place] = NULL;
	member->channel->n_members--;
	account_refund(member->account, ALLOWANCE_CHANNELS, 1);
	if (member->cursor)
		munmap(member->cursor, sizeof(*member->cursor));
	close_if_open(member->cursor_fd);
	close_if_open(member->line);
	free(member);
}

/* The seals keep a reader from taking the page from under the writer and the daemon. */
int member_map_cursor(struct member *member, struct error *error)
{
	int seals = fcntl(member->cursor_fd, F_GET_SEALS);
	struct stat status;
	void *mapped;

	if (seals < 0 || (seals & CURSOR_SEALS) != CURSOR_SEALS ||
	    fstat(member->cursor_fd, &status) < 0 || status.st_size != sizeof(*member->cursor))
		return error_set(error, ERROR_INVALID_ARGUMENT, "a reader's cursor is not one");

	mapped = mmap(NULL, sizeof(*member->cursor), PROT_READ | PROT_WRITE, MAP_SHARED,
	              member->cursor_fd, 0);
	if (mapped == MAP_FAILED)
		return error_errno(error, errno, "the daemon cannot map a reader's cursor");
	member->cursor = mapped;
	return 0;
}

static int make_cursor(struct member *member, struct error *error)
{
	member->cursor_fd = memfd_create("tcopy-cursor", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (member->cursor_fd < 0 ||
	    fallocate(member->cursor_fd, 0, 0, sizeof(*member->cursor)) < 0 ||
	    fcntl(member->cursor_fd, F_ADD_SEALS, CURSOR_SEALS) < 0)
		return error_errno(error, errno, "the daemon cannot make a reader's cursor");
	return member_map_cursor(member, error);
}

int member_connect(struct member *member, int *far_end, struct error *error)
{
	int ends[2];

	if (member->who.place != CHANNEL_WRITERS_PLACE && make_cursor(member, error) < 0)
		return -1;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, errno, "the daemon cannot make a channel's line");

	member->line = ends[0];
	*far_end = ends[1];
	return 0;
}

static int send_letter(const struct member *reader, struct error *error)
{
	return mailbox_send(reader->channel->mailbox[MAILBOX_DAEMONS_END], &reader->who,
	                    (struct letter_fds){ reader->cursor_fd, reader->line }, error);
}

static void write_roster(const struct channel *channel)
{
	struct ring_header *header = channel->ring.header;

	for (unsigned place = 0; place < RING_MAX_READERS; place++) {
		const struct member *reader = channel_admitted(channel, place);

		header->roster[place] = reader ? reader->who.id : 0;
	}
	header->has_writer = channel_admitted(channel, CHANNEL_WRITERS_PLACE) != NULL;
	header->roster_number++;
}

/* A writer may have died between a commit and its wakes, or have lost a letter. */
void channel_repeat_news(struct channel *channel)
{
	struct error error;

	write_roster(channel);
	mailbox_clear(channel->mailbox[MAILBOX_WRITERS_END]);
	for (unsigned place = 0; place < RING_MAX_READERS; place++) {
		const struct member *reader = channel_admitted(channel, place);

		if (!reader)
			continue;
		if (channel_admitted(channel, CHANNEL_WRITERS_PLACE) &&
		    send_letter(reader, &error) < 0)
			log_debug("channel %s: %s", text_quote(channel->name).chars, error.message);
		ring_cursor_wake(reader->cursor, reader->line, RING_WAKE_WAYS);
	}
}

/*
 * The writer reads the roster's number after each commit. So it knows of the reader before it can
 * reuse the slot of any frame from the second count on. Until then, the first errs on the safe
 * side.
 */
static int announce_reader(struct member *reader, struct error *error)
{
	const struct channel *channel = reader->channel;

	reader->cursor->next = channel->ring.header->n_frames;
	if (channel_admitted(channel, CHANNEL_WRITERS_PLACE) && send_letter(reader, error) < 0)
		return -1;
	write_roster(channel);
	reader->cursor->next = channel->ring.header->n_frames;
	reader->cursor->is_admitted = true;
	return 0;
}

int member_announce(struct member *member, struct error *error)
{
	if (member->who.place != CHANNEL_WRITERS_PLACE)
		return announce_reader(member, error);

	member->channel->is_open_to_readers = true;
	channel_repeat_news(member->channel);
	return 0;
}

/* Letters that nobody reads must not pile up, so those of the gone are taken back. */
void member_withdraw(struct member *member)
{
	struct channel *channel = member->channel;

	if (!member->is_admitted)
		return;

	if (member->cursor)
		channel->n_dropped += member_count_dropped(member);
	member->is_admitted = false;
	write_roster(channel);
	if (mailbox_clear(channel->mailbox[MAILBOX_WRITERS_END]) || !member->cursor)
		channel_repeat_news(channel);
}
