#include "daemon/store/channels.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "src/base/log.h"

static void unlist(struct channels *channels, struct channel *channel)
{
	if (channel->is_listed)
		table_remove(&channels->by_name, &channel->name_link);
	channel->is_listed = false;
}

static void add_totals(struct channel_counts *sums, struct channel_counts counts)
{
	sums->n_frames += counts.n_frames;
	sums->n_bytes += counts.n_bytes;
	sums->n_dropped += counts.n_dropped;
	sums->n_readers += counts.n_readers;
	sums->max_lag = MAX(sums->max_lag, counts.max_lag);
}

static void forget(struct channels *channels, struct channel *channel)
{
	struct channel_journal *journal = channels->journal;

	journal->let_go(journal, &channel->mailbox[0]);
	journal->let_go(journal, &channel->mailbox[1]);
	if (channel->ring_storage)
		journal->let_go(journal, storage_fd(channel->ring_storage));
	if (channel->slots_storage)
		journal->let_go(journal, storage_fd(channel->slots_storage));
	unlist(channels, channel);
	table_remove(&channels->all, &channel->link);
	channel_free(channel);
}

void channels_review(struct channels *channels, struct channel *channel)
{
	if (channel->n_members > 0)
		return;

	if (channel->is_open_to_readers)
		log_info("the channel %s has gone with its last user",
		         text_quote(channel->name).chars);
	add_totals(&channels->gone, channel_count(channel));
	channels->journal->erase(channels->journal, channel);
	forget(channels, channel);
}

/* The writer and the keeper have the same open file, so closing would not end the watch. */
static void forget_member(struct channels *channels, struct member *member)
{
	epoll_ctl(channels->epoll_fd, EPOLL_CTL_DEL, member->line, NULL);
	channels->journal->let_go(channels->journal, &member->line);
	channels->journal->let_go(channels->journal, &member->cursor_fd);
	member_free(member);
}

void channels_remove_member(struct channels *channels, struct member *member)
{
	struct channel_journal *journal = channels->journal;
	struct channel *channel = member->channel;
	bool was_admitted = member->is_admitted;
	struct error error;

	if (was_admitted && !member->cursor && !channel_is_closed(channel))
		log_info("the channel %s has lost its writer, pid %u (uid %u)",
		         text_quote(channel->name).chars, member->who.pid, member->who.uid);
	member_withdraw(member);
	if (was_admitted && channel->n_members > 1 &&
	    journal->record(journal, channel, &error) < 0) {
		log_warning("the next daemon will not know the channel %s: %s",
		            text_quote(channel->name).chars, error.message);
		journal->erase(journal, channel);
	}
	forget_member(channels, member);
	channels_review(channels, channel);
}

/* One in each turn of the loop. All that a writer ever says is that it has lost a letter. */
static void on_line(evutil_socket_t fd, short events UNUSED, void *channels)
{
	struct epoll_event event;
	struct member *member;

	if (epoll_wait(fd, &event, 1, 0) != 1)
		return;

	member = event.data.ptr;
	if (event.events == EPOLLIN && ring_line_drain(member->line))
		channel_repeat_news(member->channel);
	else
		channels_remove_member(channels, member);
}

/* What a reader sends is for the writer, and must not wake the daemon. libevent cannot say that. */
int channels_watch(struct channels *channels, struct member *member, struct error *error)
{
	struct epoll_event event = { EPOLLRDHUP | (member->cursor ? 0 : EPOLLIN), { member } };

	if (epoll_ctl(channels->epoll_fd, EPOLL_CTL_ADD, member->line, &event) < 0)
		return error_errno(error, errno, "the daemon cannot watch a channel's line");
	return 0;
}

int channels_init(struct channels *channels, struct event_base *base, struct error *error)
{
	*channels = (struct channels){ .epoll_fd = epoll_create1(EPOLL_CLOEXEC) };
	if (channels->epoll_fd < 0)
		return error_errno(error, errno, "cannot make a descriptor to watch channels");

	channels->event = event_new(base, channels->epoll_fd, EV_READ | EV_PERSIST, on_line,
	                            channels);
	return channels->event && event_add(channels->event, NULL) == 0 ? 0
	                                                                : error_no_memory(error);
}

/* One that is still being made ends by itself, as its maker's session is closed. */
void channels_leave(struct channels *channels)
{
	struct channel *next;

	for (struct channel *channel = table_first(&channels->all); channel; channel = next) {
		next = table_next(&channel->link);
		if (!channel->is_open_to_readers)
			continue;
		for (unsigned place = 0; place < CHANNEL_N_PLACES; place++)
			if (channel->members[place])
				forget_member(channels, channel->members[place]);
		free(channel->record);
		forget(channels, channel);
	}
}

void channels_deinit(struct channels *channels)
{
	if (channels->event) {
		event_free(channels->event);
		close(channels->epoll_fd);
	}
}

int channels_add(struct channels *channels, struct channel *channel, struct error *error)
{
	if (table_add(&channels->all, &channel->link, &channel->id, sizeof(channel->id), error) <
	    0) {
		channel_free(channel);
		return -1;
	}

	channel->is_listed = table_add(&channels->by_name, &channel->name_link, channel->name,
	                               strlen(channel->name), error) == 0;
	if (channel->is_listed)
		return 0;
	forget(channels, channel);
	return -1;
}

/* A writer closes its channel without a word to the daemon. */
static struct channel *look_up(struct channels *channels, const char *name)
{
	struct table_link *link;

	while ((link = table_find(&channels->by_name, name, strlen(name)))) {
		struct channel *channel = CONTAINER_OF(link, struct channel, name_link);

		if (!channel_is_closed(channel))
			return channel;
		unlist(channels, channel);
	}
	return NULL;
}

/*
 * Whoever has seen a process die must find its place free. A writer that lives settles the matter,
 * and else it takes a reader that does.
 */
static void remove_the_gone(struct channels *channels, struct channel *channel)
{
	for (unsigned place = CHANNEL_N_PLACES, n_left = channel->n_members; n_left > 0;) {
		struct member *member = channel->members[--place];

		if (!member)
			continue;
		if (!member->is_admitted ||
		    poll(&(struct pollfd){ member->line, POLLRDHUP, 0 }, 1, 0) != 1)
			return;
		n_left--;
		channels_remove_member(channels, member);
	}
}

struct channel *channels_find(struct channels *channels, const char *name)
{
	struct channel *channel = look_up(channels, name);

	if (channel)
		remove_the_gone(channels, channel);
	return look_up(channels, name);
}

int channels_find_member(const struct channels *channels, uint64_t channel_id, uint64_t member_id,
                         struct member **memberp, struct error *error)
{
	const struct channel *channel = table_find(&channels->all, &channel_id, sizeof(channel_id));

	for (unsigned place = 0; channel && place < CHANNEL_N_PLACES; place++) {
		struct member *member = channel_admitted(channel, place);

		if (member && member->who.id == member_id) {
			*memberp = member;
			return 0;
		}
	}
	return error_set(error, ERROR_NOT_FOUND, "no channel has that member");
}

struct channel_counts channels_count(const struct channels *channels)
{
	struct channel_counts sums = channels->gone;

	for (const struct channel *channel = table_first(&channels->all); channel;
	     channel = table_next(&channel->link))
		add_totals(&sums, channel_count(channel));
	return sums;
}
