#include "daemon/persist/channel_record.h"

#include <stdlib.h>

#include "proto/wire.h"

static struct recovery *recovery_of(struct channel_journal *journal)
{
	return CONTAINER_OF(journal, struct channel_recovery, journal)->recovery;
}

static int keep(struct channel_journal *journal, const int *fd, struct error *error)
{
	struct recovery *recovery = recovery_of(journal);
	struct kept *kept;

	return recovery->is_on ? kept_get(recovery, fd, *fd, &kept, error) : 0;
}

static void let_go(struct channel_journal *journal, const int *fd)
{
	kept_unref(recovery_of(journal), kept_find(recovery_of(journal), fd));
}

static void await(struct channel_journal *journal, struct waiter *waiter)
{
	struct journal *names = &recovery_of(journal)->journal;

	names->await(names, waiter);
}

static uint32_t slot_of(const struct recovery *recovery, const int *fd)
{
	return *fd < 0 ? 0 : kept_find(recovery, fd)->slot->number;
}

static Tcopy__Catalogue__Channel__Memory describe_memory(const struct recovery *recovery,
                                                         const struct storage *storage)
{
	Tcopy__Catalogue__Channel__Memory message = TCOPY__CATALOGUE__CHANNEL__MEMORY__INIT;

	message.segment = storage->range.segment->id;
	message.bytes = storage->range.segment->n_bytes;
	message.slot = slot_of(recovery, storage_fd(storage));
	return message;
}

static int write_channel(struct recovery *recovery, const struct channel *channel,
                         struct error *error)
{
	Tcopy__ChannelSettings settings = wire_from_channel_settings(
		&channel->settings, &channel->device->id, channel->ownership.mode);
	Tcopy__Catalogue__Channel__Memory ring = describe_memory(recovery, channel->ring_storage);
	Tcopy__Catalogue__Channel__Memory slots = describe_memory(recovery, channel->slots_storage);
	Tcopy__Catalogue__Channel message = TCOPY__CATALOGUE__CHANNEL__INIT;
	Tcopy__Catalogue__Item item = TCOPY__CATALOGUE__ITEM__INIT;

	message.name = wire_from_string(channel->name);
	message.settings = &settings;
	message.owner = channel->ownership.owner;
	message.group = channel->ownership.group;
	message.ring = &ring;
	message.slots = &slots;
	message.daemons_mailbox_slot = slot_of(recovery, &channel->mailbox[MAILBOX_DAEMONS_END]);
	message.writers_mailbox_slot = slot_of(recovery, &channel->mailbox[MAILBOX_WRITERS_END]);
	message.dropped = channel->n_dropped;
	SET_ITEM(&item, CHANNEL, channel, &message);
	return catalogue_add(&recovery->catalogue, &item, error);
}

static int write_member(struct recovery *recovery, const struct member *member, struct error *error)
{
	Tcopy__Catalogue__Member message = TCOPY__CATALOGUE__MEMBER__INIT;
	Tcopy__Catalogue__Item item = TCOPY__CATALOGUE__ITEM__INIT;

	message.id = member->who.id;
	message.place = member->who.place;
	message.pid = member->who.pid;
	message.uid = member->who.uid;
	message.command = wire_from_string(member->who.command);
	message.line_slot = slot_of(recovery, &member->line);
	message.cursor_slot = slot_of(recovery, &member->cursor_fd);
	SET_ITEM(&item, MEMBER, member, &message);
	return catalogue_add(&recovery->catalogue, &item, error);
}

static int write_items(struct recovery *recovery, const struct channel *channel,
                       struct error *error)
{
	catalogue_begin(&recovery->catalogue);
	if (write_channel(recovery, channel, error) < 0)
		return -1;
	for (unsigned place = 0; place < CHANNEL_N_PLACES; place++)
		if (channel_admitted(channel, place) &&
		    write_member(recovery, channel->members[place], error) < 0)
			return -1;
	return 0;
}

static int record(struct channel_journal *journal, struct channel *channel, struct error *error)
{
	struct recovery *recovery = recovery_of(journal);
	struct extent *extent;

	if (!recovery->is_on)
		return 0;
	extent = malloc(sizeof(*extent));
	if (!extent)
		return error_no_memory(error);
	if (write_items(recovery, channel, error) < 0 ||
	    catalogue_commit(&recovery->catalogue, extent, channel->record, error) < 0) {
		free(extent);
		return -1;
	}

	free(channel->record);
	channel->record = extent;
	catalogue_compact(&recovery->catalogue);
	return 0;
}

static void erase(struct channel_journal *journal, struct channel *channel)
{
	if (channel->record)
		catalogue_erase(&recovery_of(journal)->catalogue, channel->record, 0);
	free(channel->record);
	channel->record = NULL;
}

void channel_recovery_init(struct channel_recovery *channels, struct recovery *recovery)
{
	*channels = (struct channel_recovery){ { keep, let_go, await, record, erase }, recovery };
}
