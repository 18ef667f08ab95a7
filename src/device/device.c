/* What the devices of all backends have in common. */
#include "src/device/device.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool dash_precedes(size_t uuid_byte)
{
	return uuid_byte == 0 || uuid_byte == 4 || uuid_byte == 6 || uuid_byte == 8 ||
	       uuid_byte == 10;
}

/* Reads "-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx". */
static bool parse_uuid(const char *string, struct device_id *id)
{
	for (size_t i = 0; i < sizeof(id->bytes); i++, string += 2) {
		if (dash_precedes(i) && *string++ != '-')
			return false;
		if (!isxdigit((unsigned char)string[0]) || !isxdigit((unsigned char)string[1]))
			return false;
		id->bytes[i] = (uint8_t)strtoul((char[]){ string[0], string[1], '\0' }, NULL, 16);
	}
	return *string == '\0' && !device_id_is_host(id);
}

bool device_id_parse(const char *string, struct device_id *id)
{
	return strncasecmp(string, "GPU", 3) == 0 && parse_uuid(string + 3, id);
}

struct text device_text(const struct device *device)
{
	struct text text = { "" };

	if (!device->prefix || device_is_host(device))
		return device_id_text(&device->id);
	text_append(&text, "%s:%d", device->prefix, device->ordinal);
	return text;
}

struct text device_id_text(const struct device_id *id)
{
	static const char digits[] = "0123456789abcdef";
	struct text text = { "GPU" };
	char *next = text.chars + strlen(text.chars);

	if (device_id_is_host(id))
		return (struct text){ "cpu" };
	for (size_t i = 0; i < sizeof(id->bytes); i++) {
		if (dash_precedes(i))
			*next++ = '-';
		*next++ = digits[id->bytes[i] / 16];
		*next++ = digits[id->bytes[i] % 16];
	}
	return text;
}

bool device_id_is_host(const struct device_id *id)
{
	return device_id_equal(id, &(struct device_id){ { 0 } });
}

bool device_id_equal(const struct device_id *a, const struct device_id *b)
{
	return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

const char *sharing_name(enum sharing sharing)
{
	static const char *const names[] = { "auto", "memfd", "vmm", "ipc" };

	return names[sharing];
}

int device_reach(struct device *device, struct device *owner, uintptr_t address, uint64_t n_bytes,
                 bool *reached, struct error *error)
{
	if (device->ops->reach && (device_is_host(owner) || owner->backend == device->backend))
		return device->ops->reach(device, owner, address, n_bytes, reached, error);

	*reached = false;
	return 0;
}

int device_check_sharing(const struct device *device, enum sharing sharing, struct error *error)
{
	if (!(device->sharings & 1U << sharing))
		return error_set(error, ERROR_UNSUPPORTED, "%s cannot share memory by %s",
		                 device_text(device).chars, sharing_name(sharing));
	return 0;
}

int memory_export_duplicate(const struct memory *memory, bool writable UNUSED,
                            struct memory_export *export, struct error *error)
{
	struct memory_export copy = memory->shared;

	if (copy.sharing != SHARING_IPC) {
		copy.fd = fcntl(copy.fd, F_DUPFD_CLOEXEC, 0);
		if (copy.fd < 0)
			return error_errno(error, errno, "cannot share memory of %s",
			                   device_text(memory->device).chars);
	}
	*export = copy;
	return 0;
}
