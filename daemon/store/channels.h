/* All the channels, by id and by name. It watches their members' lines, and removes the gone. */
#pragma once

#include <event2/event.h>

#include "daemon/store/channel.h"
#include "daemon/store/waits.h"
#include "daemon/work/waiter.h"

/* What lets channels outlive the daemon. A descriptor is known by its address. */
struct channel_journal {
	int (*keep)(struct channel_journal *journal, const int *fd, struct error *error);
	/* One that is not kept is nothing to do. */
	void (*let_go)(struct channel_journal *journal, const int *fd);
	/* Done, now or later, once all those are kept. */
	void (*await)(struct channel_journal *journal, struct waiter *waiter);
	/* Replaces the channel's record with one of its admitted members. */
	int (*record)(struct channel_journal *journal, struct channel *channel,
	              struct error *error);
	void (*erase)(struct channel_journal *journal, struct channel *channel);
};

struct channels {
	struct table all; /* in the order of their ids */
	struct table by_name;
	struct wait_queues queues; /* of those who wait for a channel to read */
	int epoll_fd;
	struct event *event;
	struct channel_counts gone;      /* the sums of those that have ended */
	struct channel_journal *journal; /* the owner's to set */
};

/* It needs channels_deinit() even if this fails. */
int channels_init(struct channels *channels, struct event_base *base, struct error *error);
/* The daemon is leaving. Their members go on, and their records stay for the next daemon. */
void channels_leave(struct channels *channels);
void channels_deinit(struct channels *channels);

/* Takes @channel, even if it fails. Give it a member, or else to channels_review(). */
int channels_add(struct channels *channels, struct channel *channel, struct error *error);
/* Frees it if it has no member. */
void channels_review(struct channels *channels, struct channel *channel);

/* The channel that is not closed, or NULL. Whoever has left it so far is removed first. */
struct channel *channels_find(struct channels *channels, const char *name);
int channels_find_member(const struct channels *channels, uint64_t channel_id, uint64_t member_id,
                         struct member **memberp, struct error *error);

/* From now on, the end of its line removes it. */
int channels_watch(struct channels *channels, struct member *member, struct error *error);
/* Frees it, and with the last, its channel. */
void channels_remove_member(struct channels *channels, struct member *member);

/* The sums over all channels that there are or have been, and the largest lag. */
struct channel_counts channels_count(const struct channels *channels);
