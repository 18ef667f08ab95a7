/* Join, map and list channels. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "daemon/requests/handlers.h"
#include "daemon/store/joining.h"

/* One reply lists channels until it has this many rows, of channels and of members. */
#define ROWS_PER_REPLY 512

struct join_call {
	struct call call;
	struct joining joining;
};

static Tcopy__ChannelSettings settings_of(const struct channel *channel)
{
	return wire_from_channel_settings(&channel->settings, &channel->device->id,
	                                  channel->ownership.mode);
}

/* If the reply is never read, the line ends, and with it the member. */
static void reply_with_line(const struct call *call, const struct member *member, int far_end)
{
	Tcopy__ChannelSettings settings = settings_of(member->channel);
	Tcopy__Joined message = TCOPY__JOINED__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	message.channel = member->channel->id;
	message.member = member->who.id;
	message.settings = &settings;
	WIRE_SET_REPLY(&reply, JOINED, joined, &message);
	call_reply_with_fd(call, &reply, far_end);
}

static void on_joined(struct joining *joining, struct error *failure)
{
	struct join_call *join = CONTAINER_OF(joining, struct join_call, joining);

	if (failure)
		call_fail_on(&join->call, joining->served ? joining->served->device : NULL,
		             failure);
	else
		reply_with_line(&join->call, joining->member, joining->far_end);
	connection_resume(join->call.connection, false);
	free(join);
}

static int decode_settings(struct join_call *join, const Tcopy__ChannelSettings *message,
                           struct error *error)
{
	if (wire_to_channel_settings(message, &join->joining.settings, error) < 0)
		return -1;
	return call_place(&join->call, message->device, message->mode, &join->joining.served,
	                  &join->joining.ownership, error);
}

/* The connection waits meanwhile, so that it cannot be owed descriptors past its backlog's bound.
 */
int request_join(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const Tcopy__Join *message = request->join;
	struct join_call *join;
	struct wire_text name;

	if (wire_to_name(message->name, &name, error) < 0 ||
	    backlog_check_user(call->connection->backlog, error) < 0)
		return -1;
	join = calloc(1, sizeof(*join));
	if (!join)
		return error_no_memory(error);

	join->call = *call;
	join->joining.session = call->session;
	join->joining.devices = &call->daemon->devices;
	join->joining.done = on_joined;
	connection_pause(call->connection);
	if ((message->settings && decode_settings(join, message->settings, error) < 0) ||
	    joining_start(&join->joining, name.chars, error) < 0)
		on_joined(&join->joining, error);
	return 0;
}

static int export_part(const struct member *member, Tcopy__MapChannel__Part part,
                       struct memory_export *export, struct error *error)
{
	const struct channel *channel = member->channel;
	const struct memory *memory;

	if (part == TCOPY__MAP_CHANNEL__PART__OWN) {
		*export = (struct memory_export){ .sharing = SHARING_MEMFD };
		export->fd = fcntl(member->cursor ? member->cursor_fd
		                                  : channel->mailbox[MAILBOX_WRITERS_END],
		                   F_DUPFD_CLOEXEC, 0);
		return export->fd < 0 ? error_errno(error, errno, "the daemon cannot pass it on")
		                      : 0;
	}
	if (part != TCOPY__MAP_CHANNEL__PART__RING && part != TCOPY__MAP_CHANNEL__PART__SLOTS)
		return error_set(error, ERROR_INVALID_ARGUMENT, "a channel has no part %d", part);

	memory = &(part == TCOPY__MAP_CHANNEL__PART__RING ? channel->ring_storage
	                                                  : channel->slots_storage)
	                  ->range.segment->memory;
	return memory->device->ops->export(memory, !member->cursor, export, error);
}

int request_map_channel(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const Tcopy__MapChannel *asked = request->map_channel;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct memory_export export;
	struct member *member;
	Tcopy__Export message;

	if (channels_find_member(&call->daemon->store.channels, asked->channel, asked->member,
	                         &member, error) < 0)
		return -1;
	if (member->session_id != call->session->id)
		return error_set(error, ERROR_PERMISSION_DENIED,
		                 "that member joined on another connection");
	if (backlog_check_user(call->connection->backlog, error) < 0 ||
	    export_part(member, asked->part, &export, error) < 0)
		return -1;

	message = wire_from_export(&export);
	WIRE_SET_REPLY(&reply, EXPORTED, exported, &message);
	call_reply_with_fd(call, &reply, export.fd);
	return 0;
}

/* The memory of one channel's row. */
struct channel_row {
	Tcopy__Channels__Channel message;
	Tcopy__ChannelSettings settings;
	struct text device_name;
	Tcopy__Channels__Member *readers[RING_MAX_READERS];
	Tcopy__Channels__Member members[];
};

static void describe_member(Tcopy__Channels__Member *row, const struct member *member)
{
	tcopy__channels__member__init(row);
	row->pid = member->who.pid;
	row->uid = member->who.uid;
	row->command = wire_from_string(member->who.command);
	if (member->cursor) {
		row->lag = ring_cursor_count_unread(member->cursor, &member->channel->ring);
		row->held = ring_cursor_count_held(member->cursor, &member->channel->ring);
		row->dropped = member_count_dropped(member);
	}
}

static void describe_channel(struct channel_row *row, const struct channel *channel)
{
	struct channel_counts counts = channel_count(channel);
	Tcopy__Channels__Channel *message = &row->message;
	Tcopy__Channels__Member *next = row->members;

	tcopy__channels__channel__init(message);
	row->settings = settings_of(channel);
	row->device_name = device_text(channel->device);
	message->id = channel->id;
	message->name = wire_from_string(channel->name);
	message->settings = &row->settings;
	message->device_name = wire_from_string(row->device_name.chars);
	message->owner = channel->ownership.owner;
	message->closed = channel_is_closed(channel);
	message->frames = counts.n_frames;
	message->bytes = counts.n_bytes;
	message->dropped = counts.n_dropped;
	message->readers = row->readers;
	for (unsigned place = 0; place < CHANNEL_N_PLACES; place++) {
		if (!channel_admitted(channel, place))
			continue;
		describe_member(next, channel->members[place]);
		if (place == CHANNEL_WRITERS_PLACE)
			message->writer = next++;
		else
			row->readers[message->n_readers++] = next++;
	}
}

/* The cursor is the id of the first that was left out. */
static int list_channels(const struct channels *channels, uint64_t cursor, Tcopy__Channels *message,
                         struct error *error)
{
	const struct channel *channel = table_first(&channels->all);

	for (size_t n_rows = 0; channel && n_rows < ROWS_PER_REPLY;
	     channel = table_next(&channel->link)) {
		struct channel_row *row;

		if (channel->id < cursor || !channel->is_open_to_readers)
			continue;
		row = malloc(sizeof(*row) + channel->n_members * sizeof(*row->members));
		if (!row)
			return error_no_memory(error);
		describe_channel(row, channel);
		message->channels[message->n_channels++] = &row->message;
		n_rows += 1 + channel->n_members;
	}
	message->cursor = channel ? channel->id : 0;
	return 0;
}

int request_list_channels(const struct call *call, const Tcopy__Request *request,
                          struct error *error)
{
	Tcopy__Channels__Channel *rows[ROWS_PER_REPLY];
	Tcopy__Channels message = TCOPY__CHANNELS__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	int r;

	message.channels = rows;
	r = list_channels(&call->daemon->store.channels, request->list_channels->cursor, &message,
	                  error);
	WIRE_SET_REPLY(&reply, CHANNELS, channels, &message);
	if (r == 0)
		call_reply(call, &reply);
	for (size_t i = 0; i < message.n_channels; i++)
		free(rows[i]);
	return r;
}
