#include "proto/wire.h"

#include <string.h>

#define X(name, number) _Static_assert(TCOPY__ERROR__CODE__##name == (number), #name);
ERROR_CODES(X)
#undef X
#define X(id, number, name, size, kind) _Static_assert(TCOPY__DTYPE__DTYPE_##id == (number), name);
DTYPES(X)
#undef X
_Static_assert((int)TCOPY__SHARING__SHARING_VMM == SHARING_VMM &&
                       (int)TCOPY__SHARING__SHARING_IPC == SHARING_IPC,
               "sharing");

ProtobufCBinaryData wire_from_string(const char *string)
{
	return (ProtobufCBinaryData){ strlen(string), (uint8_t *)string };
}

Tcopy__Layout wire_from_layout(const struct layout *layout)
{
	Tcopy__Layout message = TCOPY__LAYOUT__INIT;

	message.dtype = (Tcopy__Dtype)layout->dtype;
	message.n_shape = layout->rank;
	message.shape = (int64_t *)layout->shape;
	message.n_strides = layout->rank;
	message.strides = (int64_t *)layout->strides;
	message.offset = layout->offset;
	message.conjugate = (layout->flags & LAYOUT_CONJUGATE) != 0;
	message.negate = (layout->flags & LAYOUT_NEGATE) != 0;
	return message;
}

Tcopy__Layout wire_from_packed_layout(const struct packed_layout *layout, const int64_t *dims)
{
	Tcopy__Layout message = TCOPY__LAYOUT__INIT;

	message.dtype = layout->dtype;
	message.n_shape = message.n_strides = layout->rank;
	message.shape = (int64_t *)dims;
	message.strides = (int64_t *)dims + layout->rank;
	message.offset = layout->offset;
	message.conjugate = (layout->flags & LAYOUT_CONJUGATE) != 0;
	message.negate = (layout->flags & LAYOUT_NEGATE) != 0;
	return message;
}

ProtobufCBinaryData wire_from_device_id(const struct device_id *id)
{
	return (ProtobufCBinaryData){ device_id_is_host(id) ? 0 : sizeof(id->bytes),
		                      (uint8_t *)id->bytes };
}

Tcopy__Error wire_from_error(const struct error *error)
{
	Tcopy__Error message = TCOPY__ERROR__INIT;

	message.code = (Tcopy__Error__Code)error->code;
	message.message = wire_from_string(error->message);
	return message;
}

Tcopy__Export wire_from_export(const struct memory_export *export)
{
	Tcopy__Export message = TCOPY__EXPORT__INIT;

	message.sharing = (Tcopy__Sharing) export->sharing;
	message.bytes = export->n_bytes;
	if (export->sharing == SHARING_IPC)
		message.ipc_handle = (ProtobufCBinaryData){ IPC_HANDLE_BYTES,
			                                    (uint8_t *)export->ipc_handle };
	return message;
}

Tcopy__Copy wire_from_pairs(uint64_t *destinations, uint64_t *sources, size_t n_pairs)
{
	Tcopy__Copy message = TCOPY__COPY__INIT;

	message.destinations = destinations;
	message.sources = sources;
	message.n_destinations = message.n_sources = n_pairs;
	return message;
}

int wire_check_batch(size_t n_entries, struct error *error)
{
	if (n_entries > WIRE_BATCH_ENTRIES)
		return error_set(error, ERROR_LIMIT,
		                 "a request has %zu entries, but the limit is %d", n_entries,
		                 WIRE_BATCH_ENTRIES);
	return 0;
}

int wire_to_layout(const Tcopy__Layout *message, struct layout *layout, struct error *error)
{
	if (!message)
		return error_set(error, ERROR_INVALID_ARGUMENT, "the layout is missing");
	if (message->n_strides != 0 && message->n_strides != message->n_shape)
		return error_set(error, ERROR_INVALID_ARGUMENT, "%zu strides for %zu dimensions",
		                 message->n_strides, message->n_shape);

	if (layout_init(layout, message->dtype, (int64_t)message->n_shape, message->shape,
	                message->n_strides ? message->strides : NULL, message->offset, error) < 0)
		return -1;
	return layout_set_flags(layout, message->conjugate, message->negate, error);
}

int wire_to_device_id(ProtobufCBinaryData bytes, struct device_id *id, struct error *error)
{
	if (bytes.len != 0 && bytes.len != sizeof(id->bytes))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a device's UUID has %zu bytes, not %zu", sizeof(id->bytes),
		                 bytes.len);

	*id = (struct device_id){ { 0 } };
	if (bytes.len > 0)
		memcpy(id->bytes, bytes.data, bytes.len);
	return 0;
}

int wire_to_sharing(Tcopy__Sharing number, enum sharing *sharing, struct error *error)
{
	if ((unsigned)number > SHARING_IPC)
		return error_set(error, ERROR_INVALID_ARGUMENT, "unknown way of sharing, number %d",
		                 (int)number);

	*sharing = (enum sharing)number;
	return 0;
}

int wire_to_error(const Tcopy__Error *message, struct error *error)
{
	bool known = message->code > 0 && message->code <= TCOPY__ERROR__CODE__CANCELLED;

	return error_set(error, known ? (enum error_code)message->code : ERROR_SYSTEM, "%.*s",
	                 (int)message->message.len, wire_chars(message->message));
}

int wire_to_export(const Tcopy__Export *message, int fd, struct memory_export *export,
                   struct error *error)
{
	*export = (struct memory_export){ .n_bytes = message->bytes, .fd = fd };
	if (wire_to_sharing(message->sharing, &export->sharing, error) < 0)
		return -1;
	if (export->sharing == SHARING_IPC ? message->ipc_handle.len != IPC_HANDLE_BYTES : fd < 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "an export by %s came without its handle",
		                 sharing_name(export->sharing));

	if (export->sharing == SHARING_IPC)
		memcpy(export->ipc_handle, message->ipc_handle.data, IPC_HANDLE_BYTES);
	return 0;
}

static int to_text(const char *noun, ProtobufCBinaryData bytes, struct wire_text *text,
                   struct error *error)
{
	const char *chars = wire_chars(bytes);

	if (bytes.len > WIRE_MAX_TEXT_BYTES)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the %s %s has %zu bytes, but the limit is %d", noun,
		                 text_quote_bytes(chars, bytes.len).chars, bytes.len,
		                 WIRE_MAX_TEXT_BYTES);
	if (text_valid_length(chars, bytes.len) != bytes.len || memchr(chars, '\0', bytes.len))
		return error_set(error, ERROR_INVALID_ARGUMENT, "the %s %s is not UTF-8 text", noun,
		                 text_quote_bytes(chars, bytes.len).chars);

	memcpy(text->chars, chars, bytes.len);
	text->chars[bytes.len] = '\0';
	return 0;
}

int wire_to_source(ProtobufCBinaryData bytes, struct wire_source *source, struct error *error)
{
	const char *chars = wire_chars(bytes);

	if (bytes.len > WIRE_MAX_SOURCE_BYTES || text_valid_length(chars, bytes.len) != bytes.len ||
	    memchr(chars, '\0', bytes.len))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a source must be UTF-8 with no NUL, of at most %d bytes",
		                 WIRE_MAX_SOURCE_BYTES);
	memcpy(source->chars, chars, bytes.len);
	source->chars[bytes.len] = '\0';
	return 0;
}

int wire_to_name(ProtobufCBinaryData bytes, struct wire_text *name, struct error *error)
{
	if (to_text("name", bytes, name, error) < 0)
		return -1;
	if (bytes.len == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT, "a name cannot be empty");
	if (strchr(name->chars, ':') || text_has_control(name->chars, bytes.len))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the name %s has a ':' or a control character",
		                 text_quote(name->chars).chars);
	return 0;
}

int wire_to_key(ProtobufCBinaryData bytes, struct wire_text *key, struct error *error)
{
	return to_text("key", bytes, key, error);
}

int wire_to_token(ProtobufCBinaryData bytes, struct wire_text *token, struct error *error)
{
	size_t n_prefix = strlen(WIRE_TENSOR_TOKEN);
	struct text text = { "" };

	text_append(&text, "%.*s", (int)MIN(bytes.len, sizeof(text)), wire_chars(bytes));
	text = text_trim(text.chars);
	for (char *c = text.chars; *c; c++)
		*c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);

	if ((strncmp(text.chars, WIRE_TENSOR_TOKEN, n_prefix) != 0 &&
	     strncmp(text.chars, WIRE_BUNDLE_TOKEN, n_prefix) != 0) ||
	    strlen(text.chars) != n_prefix + WIRE_TOKEN_DIGITS ||
	    strspn(text.chars + n_prefix, "0123456789abcdef") != WIRE_TOKEN_DIGITS)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "these %zu bytes are no token: one is '%s' or '%s', and %d "
		                 "hexadecimal digits",
		                 bytes.len, WIRE_TENSOR_TOKEN, WIRE_BUNDLE_TOKEN,
		                 WIRE_TOKEN_DIGITS);
	memcpy(token->chars, text.chars, sizeof(text.chars));
	return 0;
}

Tcopy__ChannelSettings wire_from_channel_settings(const struct ring_settings *settings,
                                                  const struct device_id *device, uint32_t mode)
{
	Tcopy__ChannelSettings message = TCOPY__CHANNEL_SETTINGS__INIT;

	message.slots = settings->n_slots;
	message.slot_bytes = settings->slot_bytes;
	message.device = wire_from_device_id(device);
	message.drops_oldest = settings->drops_oldest;
	message.pinned = settings->pinned;
	message.mode = mode;
	return message;
}

int wire_to_channel_settings(const Tcopy__ChannelSettings *message, struct ring_settings *settings,
                             struct error *error)
{
	if (!message)
		return error_set(error, ERROR_INVALID_ARGUMENT, "the channel has no settings");

	*settings = (struct ring_settings){ message->slots, message->slot_bytes,
		                            message->drops_oldest != 0, message->pinned != 0 };
	return ring_check_settings(settings, error);
}
