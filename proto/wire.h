/*
 * Between messages and the project's own types. What goes to the wire borrows from its source. What
 * comes from it is checked here: protobuf-c lets any enum value and any bytes through.
 */
#pragma once

#include "proto/tcopy.pb-c.h"
#include "src/channel/ring.h"
#include "src/device/device.h"

#define PROTOCOL_VERSION 2
#define WIRE_MAX_SOURCE_BYTES 8192

/* One part of something that takes several frames has no more than this. */
#define WIRE_PART_BYTES (768 * KIB)
#define WIRE_PART_ENTRIES 4096

/* In one Create or Copy. */
#define WIRE_BATCH_ENTRIES 1024
#define WIRE_INLINE_BYTES 65536

#define WIRE_MAX_TEXT_BYTES 1024 /* in a name or a key */
#define WIRE_MAX_BUNDLE_ENTRIES 1000000
#define WIRE_MAX_METADATA_BYTES 100000000

/* For printing with "%.*s": an empty field has no pointer. */
static inline const char *wire_chars(ProtobufCBinaryData bytes)
{
	return bytes.len ? (const char *)bytes.data : "";
}

ProtobufCBinaryData wire_from_string(const char *string);
Tcopy__Layout wire_from_layout(const struct layout *layout);
Tcopy__Layout wire_from_packed_layout(const struct packed_layout *layout, const int64_t *dims);
ProtobufCBinaryData wire_from_device_id(const struct device_id *id);
Tcopy__Error wire_from_error(const struct error *error);
Tcopy__Copy wire_from_pairs(uint64_t *destinations, uint64_t *sources, size_t n_pairs);
Tcopy__Export wire_from_export(const struct memory_export *export);
Tcopy__ChannelSettings wire_from_channel_settings(const struct ring_settings *settings,
                                                  const struct device_id *device, uint32_t mode);

int wire_check_batch(size_t n_entries, struct error *error);
int wire_to_layout(const Tcopy__Layout *message, struct layout *layout, struct error *error);
int wire_to_device_id(ProtobufCBinaryData bytes, struct device_id *id, struct error *error);
int wire_to_sharing(Tcopy__Sharing number, enum sharing *sharing, struct error *error);
/* All but the device and the mode. */
int wire_to_channel_settings(const Tcopy__ChannelSettings *message, struct ring_settings *settings,
                             struct error *error);
/* Always fails, with the error in @message. */
int wire_to_error(const Tcopy__Error *message, struct error *error);
int wire_to_export(const Tcopy__Export *message, int fd, struct memory_export *export,
                   struct error *error);

/* A name or a key that has passed its check: UTF-8 with no NUL inside. */
struct wire_text {
	char chars[WIRE_MAX_TEXT_BYTES + 1];
};

/* Where a version was loaded from. It may be empty. */
struct wire_source {
	char chars[WIRE_MAX_SOURCE_BYTES + 1];
};

int wire_to_source(ProtobufCBinaryData bytes, struct wire_source *source, struct error *error);
int wire_to_name(ProtobufCBinaryData bytes, struct wire_text *name, struct error *error);
int wire_to_key(ProtobufCBinaryData bytes, struct wire_text *key, struct error *error);

#define WIRE_TENSOR_TOKEN "tensor-"
#define WIRE_BUNDLE_TOKEN "bundle-"
#define WIRE_TOKEN_DIGITS 32

/*
 * Takes any letter case, and white space around it. An error never repeats the text: it is
 * secret.
 */
int wire_to_token(ProtobufCBinaryData bytes, struct wire_text *token, struct error *error);

/* Sets the oneof of a request or a reply: WIRE_SET_REPLY(&reply, TENSOR, tensor, &message). */
#define WIRE_SET_REQUEST(request, KIND, field, message) \
	((request)->kind_case = TCOPY__REQUEST__KIND_##KIND, (request)->field = (message))
#define WIRE_SET_REPLY(reply, KIND, field, message) \
	((reply)->kind_case = TCOPY__REPLY__KIND_##KIND, (reply)->field = (message))

/* The numbers that Tensors.rest has for each tensor. */
enum wire_rest {
	WIRE_REST_HANDLE,
	WIRE_REST_STORAGE,
	WIRE_REST_STORAGE_BYTES,
	WIRE_REST_SEGMENT,
	WIRE_REST_SEGMENT_OFFSET,
	WIRE_REST_END
};
