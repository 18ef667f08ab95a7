#include "daemon/store/joining.h"

#include <stdio.h>
#include <unistd.h>

#include "daemon/work/id.h"
#include "src/base/log.h"
#include "src/base/spelling.h"

static struct channels *channels_of(const struct joining *joining)
{
	return &joining->session->store->channels;
}

static void fail(struct joining *joining, const struct error *failure)
{
	struct error error = *failure;

	if (joining->far_end >= 0)
		close(joining->far_end);
	channels_remove_member(channels_of(joining), joining->member);
	joining->done(joining, &error);
}

static int admit(struct joining *joining, struct error *error)
{
	struct channels *channels = channels_of(joining);
	struct member *member = joining->member;
	struct channel *channel = member->channel;

	member->is_admitted = true;
	if (channels_watch(channels, member, error) < 0 ||
	    channels->journal->record(channels->journal, channel, error) < 0 ||
	    member_announce(member, error) < 0)
		return -1;

	/* The writer may be waiting for its readers, or behind this one's first count. */
	if (member->cursor)
		ring_line_wake(joining->far_end);
	else
		wait_queues_announce(&channels->queues, channel->name, 1);
	log_write(member->cursor ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO,
	          "pid %u (uid %u) %s the channel %s", member->who.pid, member->who.uid,
	          member->cursor ? "reads" : "writes", text_quote(channel->name).chars);
	return 0;
}

static void on_kept(struct waiter *waiter, const struct error *failure)
{
	struct joining *joining = CONTAINER_OF(waiter, struct joining, kept);
	struct error error;

	if (failure || admit(joining, &error) < 0)
		fail(joining, failure ? failure : &error);
	else
		joining->done(joining, NULL);
}

static void connect_member(struct joining *joining)
{
	struct channel_journal *journal = channels_of(joining)->journal;
	struct member *member = joining->member;
	struct error error;

	if (member_connect(member, &joining->far_end, &error) < 0 ||
	    journal->keep(journal, &member->line, &error) < 0 ||
	    (member->cursor && journal->keep(journal, &member->cursor_fd, &error) < 0)) {
		fail(joining, &error);
		return;
	}
	joining->kept.done = on_kept;
	journal->await(journal, &joining->kept);
}

static int furnish(struct channel *channel, struct channel_journal *journal, struct error *error)
{
	channel_init_ring(channel);
	if (mailbox_create(channel->mailbox, error) < 0 ||
	    journal->keep(journal, &channel->mailbox[0], error) < 0 ||
	    journal->keep(journal, &channel->mailbox[1], error) < 0 ||
	    journal->keep(journal, storage_fd(channel->ring_storage), error) < 0)
		return -1;
	return journal->keep(journal, storage_fd(channel->slots_storage), error);
}

static void on_created(struct creation *creation, struct error *failure);

/* Only memory with a descriptor outlives the daemon, and can be mapped read-only. */
static void allocate(struct joining *joining, struct served_device *served, uint64_t n_bytes)
{
	struct error error;

	joining->served = served;
	joining->item = (struct creation_item){ .layout = { .dtype = DTYPE_UINT8,
		                                            .rank = 1,
		                                            .shape = { (int64_t)n_bytes },
		                                            .strides = { 1 } } };
	joining->creation = (struct creation){
		.devices = joining->devices,
		.served = served,
		.key = { .ownership = joining->ownership,
		         .sharing = device_is_host(served->device) ? SHARING_MEMFD : SHARING_VMM },
		.is_zeroed = true,
		.is_exclusive = true,
		.items = &joining->item,
		.n_items = 1,
		.done = on_created,
	};
	if (creation_start(&joining->creation, &error) < 0)
		fail(joining, &error);
}

static void on_created(struct creation *creation, struct error *failure)
{
	struct joining *joining = CONTAINER_OF(creation, struct joining, creation);
	struct channel *channel = joining->member->channel;
	struct error error;

	if (failure) {
		error_prefix(
			failure, "%s takes %s for its slots, and %s of the host's for its ring",
			ring_settings_text(&channel->settings).chars,
			text_size(channel->settings.n_slots * ring_slot_stride(&channel->settings))
				.chars,
			text_size(ring_bytes(&channel->settings)).chars);
		fail(joining, failure);
		return;
	}

	*(channel->slots_storage ? &channel->ring_storage : &channel->slots_storage) =
		storage_ref(joining->item.tensor->storage);
	tensor_unref(joining->item.tensor);
	if (!session_is_open(joining->session))
		fail(joining, &(struct error){ ERROR_DISCONNECTED, "its maker has gone" });
	else if (!channel->ring_storage)
		allocate(joining, &joining->devices->list[0], ring_bytes(&channel->settings));
	else if (furnish(channel, channels_of(joining)->journal, &error) < 0)
		fail(joining, &error);
	else
		connect_member(joining);
}

static int take_place(struct joining *joining, struct channel *channel, unsigned place,
                      struct error *error)
{
	const struct session *session = joining->session;
	struct letter who = { id_next(),         place, (uint32_t)session->peer.pid,
		              session->peer.uid, 0,     "" };

	snprintf(who.command, sizeof(who.command), "%s", session->command);
	if (member_new(channel, &who, session->account, &joining->member, error) < 0)
		return -1;
	joining->member->session_id = session->id;
	return 0;
}

static int create(struct joining *joining, const char *name, struct error *error)
{
	const struct ring_settings *settings = &joining->settings;
	struct channel *channel;

	if (settings->pinned && !device_is_host(joining->served->device))
		return error_set(error, ERROR_INVALID_ARGUMENT, "only host memory can be pinned");
	if (channel_new(name, &channel, error) < 0)
		return -1;
	channel->settings = *settings;
	channel->ownership = joining->ownership;
	channel->device = joining->served->device;
	if (channels_add(channels_of(joining), channel, error) < 0)
		return -1;
	if (take_place(joining, channel, CHANNEL_WRITERS_PLACE, error) < 0) {
		channels_review(channels_of(joining), channel);
		return -1;
	}

	allocate(joining, joining->served, settings->n_slots * ring_slot_stride(settings));
	return 0;
}

static struct text describe(const struct ring_settings *settings, const struct device *device,
                            mode_t mode)
{
	struct text text = ring_settings_text(settings);

	text_append(&text, ", device=%s, mode=%04o", device_text(device).chars, mode);
	return text;
}

static int check_successor(const struct joining *joining, const struct channel *channel,
                           struct error *error)
{
	struct text has = describe(&channel->settings, channel->device, channel->ownership.mode);
	struct text wants = describe(&joining->settings, joining->served->device,
	                             joining->ownership.mode);
	const struct member *writer = channel->members[CHANNEL_WRITERS_PLACE];
	uid_t uid = joining->session->peer.uid;

	if (uid != 0 && uid != channel->ownership.owner)
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "it belongs to uid %u, not to uid %u", channel->ownership.owner,
		                 uid);
	if (writer)
		return error_set(error, ERROR_CONFLICT, "it has a writer already: pid %u (%s)",
		                 writer->who.pid, text_quote(writer->who.command).chars);
	if (strcmp(has.chars, wants.chars) != 0)
		return error_set(
			error, ERROR_CONFLICT,
			"its readers are waiting for a writer with %s, and this one has %s",
			has.chars, wants.chars);
	return 0;
}

static int refuse_absent(const struct channels *channels, const char *name, struct error *error)
{
	struct spelling spelling = spelling_begin(name);

	for (const struct channel *channel = table_first(&channels->all);
	     channel &&
	     (!channel->is_open_to_readers || spelling_consider(&spelling, channel->name));
	     channel = table_next(&channel->link))
		;
	return error_set(error, ERROR_NOT_FOUND, "there is no such channel%s",
	                 spelling.nearest ? spelling_hint(&spelling).chars : " yet");
}

static int choose_readers_place(const struct joining *joining, const struct channel *channel,
                                unsigned *place, struct error *error)
{
	if (ownership_check(&channel->ownership, &joining->session->peer, false, error) < 0)
		return -1;

	for (*place = 0; *place < RING_MAX_READERS; ++*place)
		if (!channel->members[*place])
			return 0;
	return error_set(error, ERROR_LIMIT, "it has reached the limit of %d readers",
	                 RING_MAX_READERS);
}

int joining_start(struct joining *joining, const char *name, struct error *error)
{
	struct channel *channel = channels_find(channels_of(joining), name);
	unsigned place = CHANNEL_WRITERS_PLACE;

	joining->far_end = -1;
	if (joining->served && !channel)
		return create(joining, name, error);
	if (!joining->served && (!channel || !channel->is_open_to_readers))
		return refuse_absent(channels_of(joining), name, error);
	if ((joining->served ? check_successor(joining, channel, error)
	                     : choose_readers_place(joining, channel, &place, error)) < 0 ||
	    take_place(joining, channel, place, error) < 0)
		return -1;

	connect_member(joining);
	return 0;
}
