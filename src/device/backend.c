#include "src/device/backend.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

size_t backend_index(const struct backend *backend)
{
	size_t index = 0;

	while (backends[index] != backend)
		index++;
	return index;
}

const struct backend *backend_find(const char *name, size_t length)
{
	FOR_EACH_GPU_BACKEND(backend)
		if (strlen(backend->name) == length &&
		    strncasecmp(backend->name, name, length) == 0)
			return backend;
	return NULL;
}

/* Reads "" or ":N". */
static bool parse_ordinal(const char *string, int *ordinal)
{
	size_t length = strlen(string);

	*ordinal = 0;
	if (length == 0)
		return true;
	if (length < 2 || length > 6 || strspn(string + 1, "0123456789") != length - 1)
		return false;

	*ordinal = (int)strtol(string + 1, NULL, 10);
	return true;
}

static int refuse_name(const char *string, struct error *error)
{
	struct text known = { "" };

	FOR_EACH_GPU_BACKEND(backend)
		text_append(&known, ", %s, %s:N", backend->name, backend->name);
	return error_set(error, ERROR_INVALID_ARGUMENT, "unknown device %s: use %s%s or GPU-<uuid>",
	                 text_quote(string).chars, backends[0]->name, known.chars);
}

int device_name_parse(const char *string, struct device_name *name, struct error *error)
{
	struct text trimmed = text_trim(string);
	const char *chars = trimmed.chars;
	size_t length = strcspn(chars, ":");
	struct device_name parsed = { .backend = backend_find(chars, length) };

	if (parsed.backend ? !parse_ordinal(chars + length, &parsed.ordinal)
	                   : strcasecmp(chars, backends[0]->name) != 0 &&
	                             !device_id_parse(chars, &parsed.id))
		return refuse_name(string, error);

	*name = parsed;
	return 0;
}

struct text device_name_text(const struct device_name *name)
{
	if (!name->backend)
		return device_id_text(&name->id);
	return device_text(
		&(struct device){ .prefix = name->backend->name, .ordinal = name->ordinal });
}

/* "The host" is the answer only if some driver has denied the address, and none is broken. */
int device_locate(uintptr_t address, struct device_name *name, struct error *error)
{
	bool is_denied = false;
	bool is_in_doubt = false;

	error_set(error, ERROR_UNSUPPORTED, "no backend can tell where an address is");
	FOR_EACH_GPU_BACKEND(backend) {
		struct error failure;
		int ordinal;

		if (!backend->locate)
			continue;
		if (backend->locate(address, &ordinal, &failure) < 0) {
			if (!is_in_doubt)
				*error = failure;
			is_in_doubt |= !backend->is_absent();
		} else if (ordinal >= 0) {
			*name = (struct device_name){ .backend = backend, .ordinal = ordinal };
			return 0;
		} else {
			is_denied = true;
		}
	}
	if (!is_denied || is_in_doubt)
		return -1;

	*name = (struct device_name){ 0 };
	return 0;
}

int device_check_private(struct device *device, uintptr_t address, uint64_t n_bytes,
                         struct error *error)
{
	FOR_EACH_GPU_BACKEND(backend)
		if (n_bytes > 0 && backend->check_private &&
		    (device_is_host(device) || device->backend == backend) &&
		    backend->check_private(device, address, n_bytes, error) < 0)
			return -1;
	return 0;
}

int device_lend(struct device *device, uintptr_t address, struct memory_export *export,
                uintptr_t *base, struct error *error)
{
	if (device_is_host(device))
		return error_set(error, ERROR_UNSUPPORTED,
		                 "it is host memory, which cannot be shared in place: copy it with "
		                 "put (tcopy_put) instead");
	if (!device->backend->lend)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "a program's own memory on %s cannot be shared in place: copy it "
		                 "with put (tcopy_put) instead",
		                 device_text(device).chars);
	return device->backend->lend(device, address, export, base, error);
}

int backend_check_markers(const struct backend *backend, struct error *error)
{
	if (!backend_has_markers(backend))
		return error_set(error, ERROR_UNSUPPORTED,
		                 "tcopy cannot wait for a stream of a %s device: finish its work "
		                 "first, and give no stream",
		                 backend->name);
	return 0;
}

int marker_new(const struct backend *backend, struct device *gpu, void *stream,
               struct marker **markerp, struct error *error)
{
	if (stream_is_default(stream) && (!gpu || device_is_host(gpu)))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a default stream belongs to a GPU, and none is involved");
	if (backend_check_markers(backend, error) < 0)
		return -1;
	return backend->marker_new(gpu, stream ? stream : STREAM_DEFAULT, markerp, error);
}

int marker_wait(struct marker *marker, struct error *error)
{
	return marker->backend->marker_wait(marker, error);
}

void marker_free(struct marker *marker)
{
	if (marker)
		marker->backend->marker_free(marker);
}
