/*
 * One channel and its members. The daemon gives out the memory and keeps the roster; no frame
 * passes through it. A member stays for as long as the far end of its line is open, so it depends
 * on no connection, and the channel stays for as long as it has a member. The writer can change all
 * of the ring, so what is read from there is only ever counted.
 */
#pragma once

#include "daemon/store/account.h"
#include "daemon/store/storage.h"
#include "src/channel/mailbox.h"
#include "src/channel/ring.h"

/* The readers' places are those of the roster. */
#define CHANNEL_WRITERS_PLACE RING_MAX_READERS
#define CHANNEL_N_PLACES (RING_MAX_READERS + 1)

struct member {
	struct channel *channel;
	struct letter who;
	struct account *account;
	uint64_t session_id; /* that may map its parts; 0 for an earlier daemon's */
	bool is_admitted;    /* until then it only keeps its place */
	int line;
	int cursor_fd; /* -1 for the writer */
	struct ring_cursor *cursor;
};

struct channel {
	struct table_link link, name_link;
	uint64_t id;
	struct ring_settings settings;
	struct ownership ownership;
	struct device *device;

	/* These are set once its first writer is about to be admitted. */
	struct storage *ring_storage, *slots_storage;
	struct ring ring;
	int mailbox[2];

	bool is_listed;          /* under its name; a closed one gives that up */
	bool is_open_to_readers; /* it has had a writer */
	uint64_t n_dropped;      /* by readers that have gone */
	struct extent *record;   /* in the catalogue, if there is one */
	unsigned n_members;
	struct member *members[CHANNEL_N_PLACES];
	char name[];
};

struct channel_counts {
	uint64_t n_frames, n_bytes, n_dropped;
	uint64_t n_readers, max_lag;
};

/* It has no memory and no members yet. */
int channel_new(const char *name, struct channel **channelp, struct error *error);
/* It has no members left. */
void channel_free(struct channel *channel);

/* Set both storages first. */
void channel_init_ring(struct channel *channel);
bool channel_is_closed(const struct channel *channel);
struct channel_counts channel_count(const struct channel *channel);

static inline int *storage_fd(const struct storage *storage)
{
	return &storage->range.segment->memory.shared.fd;
}

/* The member in @place, if it is admitted, or NULL. */
struct member *channel_admitted(const struct channel *channel, unsigned place);

/* Takes a free place, with no descriptors yet. */
int member_new(struct channel *channel, const struct letter *who, struct account *account,
               struct member **memberp, struct error *error);
/* Makes its descriptors. The far end of its line is the caller's. */
int member_connect(struct member *member, int *far_end, struct error *error);
/* For one whose descriptors an earlier daemon made. */
int member_map_cursor(struct member *member, struct error *error);
/* The writer and the readers learn that it has come. */
int member_announce(struct member *member, struct error *error);
/* They learn that it has gone, and the channel forgets it. */
void member_withdraw(struct member *member);
/* It tells nobody. */
void member_free(struct member *member);

/* The frames that a reader has missed, and those that it is too late for. */
uint64_t member_count_dropped(const struct member *member);

/* Says again all that the members may have missed, because of a death at the wrong moment. */
void channel_repeat_news(struct channel *channel);
