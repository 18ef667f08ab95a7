/* What all kinds of device have in common: their names, above all. */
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

/* Reads "" or ":N". */
static bool parse_ordinal(const char *string, int *ordinal)
{
	size_t length = strlen(string);

	*ordinal = 0;
	if (length == 0)
		return true;
	if (string[0] != ':' || length < 2 || length > 6 ||
	    strspn(string + 1, "0123456789") != length - 1)
		return false;

	*ordinal = (int)strtol(string + 1, NULL, 10);
	return true;
}

int device_name_parse(const char *string, struct device_name *name, struct error *error)
{
	struct device_name parsed = { .ordinal = -1 };
	struct text trimmed = text_trim(string);
	const char *chars = trimmed.chars;

	if (strcasecmp(chars, "cpu") == 0 ||
	    (strncasecmp(chars, "cuda", 4) == 0 && parse_ordinal(chars + 4, &parsed.ordinal)) ||
	    (strncasecmp(chars, "GPU", 3) == 0 && parse_uuid(chars + 3, &parsed.id))) {
		*name = parsed;
		return 0;
	}
	return error_set(error, ERROR_INVALID_ARGUMENT,
	                 "unknown device %s: use cpu, cuda, cuda:N or GPU-<uuid>",
	                 text_quote(string).chars);
}

struct text device_ordinal_text(int ordinal)
{
	struct text text = { "" };

	if (ordinal < 0)
		return (struct text){ "cpu" };
	text_append(&text, "cuda:%d", ordinal);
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

int memory_export_duplicate(const struct memory *memory, bool writable UNUSED,
                            struct memory_export *export, struct error *error)
{
	struct memory_export copy = memory->shared;

	if (copy.sharing != SHARING_IPC) {
		copy.fd = fcntl(copy.fd, F_DUPFD_CLOEXEC, 0);
		if (copy.fd < 0)
			return error_errno(error, errno, "cannot share memory of %s",
			                   device_ordinal_text(memory->device->ordinal).chars);
	}
	*export = copy;
	return 0;
}
