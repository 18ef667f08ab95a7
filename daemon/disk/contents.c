#include "daemon/disk/contents.h"

#include <stdlib.h>

#include "proto/wire.h"

static int refuse(struct error *error)
{
	return error_set(error, ERROR_INVALID_ARGUMENT, "its list of contents is wrong");
}

Tcopy__State__Home contents_from_home(const struct home *home)
{
	Tcopy__State__Home message = TCOPY__STATE__HOME__INIT;

	message.device = wire_from_device_id(&home->device);
	message.device_name = wire_from_string(home->device_name);
	message.sharing = (Tcopy__Sharing)home->sharing;
	message.owner = home->ownership.owner;
	message.group = home->ownership.group;
	message.mode = home->ownership.mode;
	message.pinned = home->pinned;
	message.is_written = home->is_written;
	return message;
}

int contents_to_home(const Tcopy__State__Home *message, struct home *home, struct error *error)
{
	ProtobufCBinaryData name = message->device_name;

	*home = (struct home){ .ownership = { message->owner, message->group, message->mode },
		               .pinned = message->pinned != 0,
		               .is_written = message->is_written != 0 };
	if (message->mode > 0777 || name.len >= sizeof(home->device_name) ||
	    text_valid_length(wire_chars(name), name.len) != name.len ||
	    wire_to_device_id(message->device, &home->device, error) < 0 ||
	    wire_to_sharing(message->sharing, &home->sharing, error) < 0)
		return refuse(error);
	memcpy(home->device_name, wire_chars(name), name.len);
	return 0;
}

void contents_message_init(struct contents_message *message, const struct stored *stored)
{
	Tcopy__State__Contents *contents = &message->contents;

	tcopy__state__contents__init(contents);
	contents->files = message->file_pointers;
	contents->n_files = stored->n_files;
	for (size_t i = 0; i < stored->n_files; i++) {
		contents->files[i] = &message->files[i];
		tcopy__state__contents__file__init(contents->files[i]);
		contents->files[i]->id = stored->files[i]->which.id;
		contents->files[i]->bytes = stored->files[i]->n_bytes;
	}
	contents->homes = message->home_pointers;
	contents->n_homes = stored->homes.count;
	for (size_t i = 0; i < stored->homes.count; i++) {
		message->homes[i] = contents_from_home(&stored->homes.list[i]);
		contents->homes[i] = &message->homes[i];
	}
	contents->index_offset = stored->index_offset;
	contents->index_checksum = stored->index_checksum;
	contents->manifest_bytes = stored->manifest_bytes;
	contents->tensors = stored->n_entries;
	contents->bytes = stored->n_bytes;
	contents->payer = stored->payer;
}

static int fill(struct stored *stored, const Tcopy__State__Contents *message, struct name_key key,
                struct error *error)
{
	stored->index_offset = message->index_offset;
	stored->index_checksum = message->index_checksum;
	stored->manifest_bytes = message->manifest_bytes;
	stored->n_entries = message->tensors;
	stored->n_bytes = message->bytes;
	stored->payer = message->payer;
	stored->homes.list = calloc(message->n_homes + 1, sizeof(struct home));
	if (!stored->homes.list)
		return error_no_memory(error);

	for (struct homes *homes = &stored->homes; homes->count < message->n_homes; homes->count++)
		if (contents_to_home(message->homes[homes->count], &homes->list[homes->count],
		                     error) < 0)
			return -1;
	for (; stored->n_files < message->n_files; stored->n_files++) {
		const Tcopy__State__Contents__File *file = message->files[stored->n_files];

		if (file->bytes > LAYOUT_MAX_BYTES / STORED_MAX_FILES)
			return refuse(error);
		if (data_file_get(stored->folder, key, file->id, stored->payer, file->bytes,
		                  &stored->files[stored->n_files], error) < 0)
			return -1;
	}
	if (stored->index_offset > stored->files[stored->n_files - 1]->n_bytes ||
	    stored->n_entries > WIRE_MAX_BUNDLE_ENTRIES ||
	    stored->n_bytes > stored_count_file_bytes(stored))
		return refuse(error);
	return 0;
}

int contents_to_stored(const Tcopy__State__Contents *message, struct folder *folder,
                       struct name_key key, struct stored **storedp, struct error *error)
{
	struct stored *stored;

	if (!message || message->n_files == 0 || message->n_files > STORED_MAX_FILES ||
	    message->n_homes > MAX_HOMES)
		return refuse(error);
	if (stored_new(folder, message->n_files, &stored, error) < 0)
		return -1;
	if (fill(stored, message, key, error) < 0) {
		stored_unref(stored);
		return -1;
	}
	*storedp = stored;
	return 0;
}
