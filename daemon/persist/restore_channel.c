#include "daemon/persist/restore_channel.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/work/id.h"
#include "proto/wire.h"

static int take_fd(struct salvage *salvage, uint32_t number, int *fd, struct error *error)
{
	struct slot *slot = keeper_find(&salvage->recovery->keeper, number);
	struct kept *kept;

	if (!slot || !slot->is_inherited || slot->fd < 0)
		return salvage_refuse(error, "the keeper does not have its descriptors");
	if (kept_new(salvage->recovery, fd, slot, &kept, error) < 0)
		return -1;
	*fd = slot->fd;
	slot->fd = -1;
	return 0;
}

static int take_memory(struct salvage *salvage, const struct channel *channel,
                       const Tcopy__Catalogue__Channel__Memory *message,
                       const struct device_id *device, uint64_t n_bytes, struct storage **storagep,
                       struct error *error)
{
	struct manifest_segment described = {
		.owner = channel->ownership.owner,
		.group = channel->ownership.group,
		.mode = channel->ownership.mode,
		.sharing = device_id_is_host(device) ? SHARING_MEMFD : SHARING_VMM,
	};
	struct segment *segment;
	struct kept *kept;

	if (!message || message->segment == 0 || message->bytes < n_bytes)
		return salvage_refuse(error, "its record does not match its memory");

	described.id = message->segment;
	described.n_bytes = message->bytes;
	memcpy(described.device, device->bytes, sizeof(described.device));
	if (salvage_mention(salvage, described.id, 1, error) < 0 ||
	    salvage_get_segment(salvage, &described, message->slot, false, &segment, error) < 0 ||
	    salvage_get_storage(salvage, segment,
	                        &(struct manifest_storage){ .id = id_next(), .n_bytes = n_bytes },
	                        storagep, error) < 0)
		return -1;
	return kept_new(salvage->recovery, storage_fd(*storagep),
	                keeper_find(&salvage->recovery->keeper, message->slot), &kept, error);
}

static int take_parts(struct salvage *salvage, struct channel *channel,
                      const Tcopy__Catalogue__Channel *message, struct error *error)
{
	const struct ring_settings *settings = &channel->settings;
	struct device_id device;

	if (wire_to_channel_settings(message->settings, &channel->settings, error) < 0 ||
	    wire_to_device_id(message->settings->device, &device, error) < 0)
		return -1;

	channel->ownership = (struct ownership){ message->owner, message->group,
		                                 message->settings->mode };
	if (take_memory(salvage, channel, message->ring, &(struct device_id){ 0 },
	                ring_bytes(settings), &channel->ring_storage, error) < 0 ||
	    take_memory(salvage, channel, message->slots, &device,
	                settings->n_slots * ring_slot_stride(settings), &channel->slots_storage,
	                error) < 0 ||
	    take_fd(salvage, message->daemons_mailbox_slot, &channel->mailbox[MAILBOX_DAEMONS_END],
	            error) < 0)
		return -1;
	return take_fd(salvage, message->writers_mailbox_slot,
	               &channel->mailbox[MAILBOX_WRITERS_END], error);
}

int restore_channel(struct salvage *salvage, struct store *store,
                    const Tcopy__Catalogue__Channel *message, struct channel **channelp,
                    struct error *error)
{
	struct channel *channel;
	struct wire_text name;

	if (wire_to_name(message->name, &name, error) < 0 ||
	    channel_new(name.chars, &channel, error) < 0 ||
	    channels_add(&store->channels, channel, error) < 0)
		return -1;

	*channelp = channel;
	if (take_parts(salvage, channel, message, error) < 0)
		return -1;
	channel->device = storage_heap(channel->slots_storage)->device;
	channel->n_dropped = message->dropped;
	channel_init_ring(channel);
	return 0;
}

int restore_member(struct salvage *salvage, struct store *store, struct channel *channel,
                   const Tcopy__Catalogue__Member *message, struct error *error)
{
	struct letter who = { message->id, message->place, message->pid, message->uid, 0, "" };
	const char *command = wire_chars(message->command);
	struct account *account;
	struct member *member;

	if (who.place >= CHANNEL_N_PLACES || channel->members[who.place])
		return salvage_refuse(error, "its record has a member out of place");

	snprintf(
		who.command, sizeof(who.command), "%.*s",
		(int)text_valid_length(command, MIN(message->command.len, sizeof(who.command) - 1)),
		command);
	if (accounts_get(&store->accounts, who.uid, &account, error) < 0 ||
	    member_new(channel, &who, account, &member, error) < 0 ||
	    take_fd(salvage, message->line_slot, &member->line, error) < 0)
		return -1;
	if (who.place != CHANNEL_WRITERS_PLACE &&
	    (take_fd(salvage, message->cursor_slot, &member->cursor_fd, error) < 0 ||
	     member_map_cursor(member, error) < 0))
		return -1;
	return channels_watch(&store->channels, member, error);
}

int restore_channel_finish(struct salvage *salvage, struct channel *channel,
                           const struct record_reader *reader, struct error *error)
{
	if (channel->n_members == 0)
		return salvage_refuse(error, "it has no members");
	channel->record = malloc(sizeof(*channel->record));
	if (!channel->record)
		return error_no_memory(error);

	catalogue_keep(&salvage->recovery->catalogue, channel->record, reader);
	for (unsigned place = 0; place < CHANNEL_N_PLACES; place++)
		if (channel->members[place])
			channel->members[place]->is_admitted = true;
	channel->is_open_to_readers = true;
	channel_repeat_news(channel);
	return 0;
}

void restore_channel_abandon(struct store *store, struct channel *channel)
{
	unsigned n_left = channel->n_members;

	if (n_left == 0)
		channels_review(&store->channels, channel);
	for (unsigned place = 0; n_left > 0; place++) {
		if (channel->members[place]) {
			n_left--;
			channels_remove_member(&store->channels, channel->members[place]);
		}
	}
}
