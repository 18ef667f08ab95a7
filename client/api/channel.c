/* The calls of a channel's writer and readers. Those that write frames are in frame.c. */
#include <stdio.h>

#include "client/api/api.h"
#include "client/channel/frame.h"
#include "client/channel/reader.h"
#include "client/channel/writer.h"
#include "client/link/wait.h"
#include "client/memory/devices.h"

#define DEFAULT_SLOTS 8
#define DEFAULT_SLOT_BYTES (8 * MIB)

_Static_assert(TCOPY_MAX_TAG_BYTES == RING_MAX_TAG_BYTES, "tag");

static int create(tcopy_client *client, const char *name, const tcopy_channel_options *options,
                  tcopy_channel **channel, struct error *error)
{
	struct ring_settings settings = { options->slots ? options->slots : DEFAULT_SLOTS,
		                          options->slot_bytes ? options->slot_bytes
		                                              : DEFAULT_SLOT_BYTES,
		                          options->on_full == TCOPY_DROP_OLDEST,
		                          options->pinned != 0 };
	Tcopy__ChannelSettings message;
	struct device_id device;

	if (options->on_full != TCOPY_BLOCK && options->on_full != TCOPY_DROP_OLDEST)
		return error_set(error, ERROR_INVALID_ARGUMENT, "there is no tcopy_on_full %d",
		                 options->on_full);
	if (devices_resolve(client, options->device, &device, error) < 0)
		return -1;

	message = wire_from_channel_settings(&settings, &device, options->mode);
	return channel_create(client, name, &message, channel, error);
}

tcopy_status tcopy_channel_create(tcopy_client *client, const char *name,
                                  const tcopy_channel_options *options, tcopy_channel **channel)
{
	tcopy_channel_options chosen;
	struct error error;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    api_require(channel, &error) < 0 || api_read_struct(&chosen, options, &error) < 0)
		return api_return(-1, &error);
	return api_return(create(client, name, &chosen, channel, &error), &error);
}

static tcopy_status leave(tcopy_channel *channel, bool ends_stream)
{
	struct error error;

	if (api_require(channel, &error) < 0)
		return api_return(-1, &error);
	return api_return(channel_close(channel, ends_stream, &error), &error);
}

tcopy_status tcopy_channel_close(tcopy_channel *channel)
{
	return leave(channel, true);
}

tcopy_status tcopy_channel_abandon(tcopy_channel *channel)
{
	return leave(channel, false);
}

void tcopy_channel_free(tcopy_channel *channel)
{
	if (channel)
		frames_end(&channel->member);
}

tcopy_status tcopy_channel_await_readers(tcopy_channel *channel, size_t n_wanted,
                                         int64_t timeout_ms, size_t *n_readers)
{
	struct error error;
	size_t unwanted;

	if (api_require(channel, &error) < 0 || timeout_check(timeout_ms, &error) < 0)
		return api_return(-1, &error);
	return api_return(channel_await_readers(channel, n_wanted, timeout_ms,
	                                        n_readers ? n_readers : &unwanted, &error),
	                  &error);
}

int tcopy_channel_fd(const tcopy_channel *channel)
{
	return channel ? channel->member.readiness.fd : -1;
}

tcopy_status tcopy_subscribe(tcopy_client *client, const char *name,
                             const tcopy_subscribe_options *options, tcopy_reader **reader)
{
	tcopy_subscribe_options chosen;
	struct error error;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    api_require(reader, &error) < 0 || api_read_struct(&chosen, options, &error) < 0 ||
	    timeout_check(chosen.timeout_ms, &error) < 0)
		return api_return(-1, &error);
	return api_return(reader_subscribe(client, name, chosen.timeout_ms, reader, &error),
	                  &error);
}

tcopy_status tcopy_reader_receive(tcopy_reader *reader, int64_t timeout_ms, tcopy_frame **frame)
{
	struct error error;

	if (api_require(reader, &error) < 0 || api_require(frame, &error) < 0 ||
	    timeout_check(timeout_ms, &error) < 0)
		return api_return(-1, &error);
	return api_return(reader_receive(reader, timeout_ms, frame, &error), &error);
}

tcopy_status tcopy_reader_fd(tcopy_reader *reader, int *fd)
{
	struct error error;

	if (api_require(reader, &error) < 0 || api_require(fd, &error) < 0)
		return api_return(-1, &error);
	return api_return(reader_fd(reader, fd, &error), &error);
}

bool tcopy_reader_has_writer(tcopy_reader *reader)
{
	return reader && reader_has_writer(reader);
}

bool tcopy_reader_has_ended(tcopy_reader *reader)
{
	return !reader || reader_has_ended(reader);
}

void tcopy_reader_close(tcopy_reader *reader)
{
	if (reader)
		reader_close(reader);
}

void tcopy_reader_free(tcopy_reader *reader)
{
	tcopy_reader_close(reader);
	if (reader)
		frames_end(&reader->member);
}

static int describe(const struct member *member, tcopy_channel_info *info, struct error *error)
{
	const struct ring_settings *settings = &member->ring.settings;
	tcopy_channel_info ours = {
		.slots = settings->n_slots,
		.slot_bytes = settings->slot_bytes,
		.on_full = settings->drops_oldest ? TCOPY_DROP_OLDEST : TCOPY_BLOCK,
		.mode = member->mode,
		.n_frames = member->ring.header->n_frames,
		.pinned = settings->pinned,
		.is_pinned_here = settings->pinned && slots_gpu(member->slots),
	};

	snprintf(ours.device, sizeof(ours.device), "%.*s", TCOPY_DEVICE_NAME_SIZE - 1,
	         device_id_text(&member->slots->memory.device->id).chars);
	return api_require(info, error) < 0 ? -1 : api_write_struct(info, &ours, error);
}

tcopy_status tcopy_channel_describe(tcopy_channel *channel, tcopy_channel_info *info)
{
	struct error error;

	return api_return(
		api_require(channel, &error) < 0 ? -1 : describe(&channel->member, info, &error),
		&error);
}

tcopy_status tcopy_reader_describe(tcopy_reader *reader, tcopy_channel_info *info)
{
	struct error error;

	return api_return(api_require(reader, &error) < 0 ? -1
	                                                  : describe(&reader->member, info, &error),
	                  &error);
}
