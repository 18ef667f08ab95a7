#include "client/api/api.h"

#include <string.h>

#include "proto/wire.h"

/* Larger than any struct will be: such a size was never set. */
#define MAX_STRUCT_BYTES 4096

#define X(name, number) _Static_assert(TCOPY_ERROR_##name == (number), #name);
ERROR_CODES(X)
#undef X
#define X(id, number, name, size, kind) _Static_assert(TCOPY_##id == (number), name);
DTYPES(X)
#undef X
/* Programs have these built in, and libabigail cannot see them. */
_Static_assert(TCOPY_MAX_RANK == 32, "released");
_Static_assert(TCOPY_DEVICE_NAME_SIZE == 48, "released");
_Static_assert(TCOPY_IPC_HANDLE_SIZE == 64, "released");
_Static_assert(TCOPY_TOKEN_SIZE == 64, "released");
_Static_assert(TCOPY_FOREVER + 1 == 0, "released");
_Static_assert(TCOPY_MAX_RANK == LAYOUT_MAX_RANK, "rank");
_Static_assert(TCOPY_IPC_HANDLE_SIZE == IPC_HANDLE_BYTES, "IPC handle");
_Static_assert((int)TCOPY_SHARING_VMM == SHARING_VMM && (int)TCOPY_SHARING_IPC == SHARING_IPC,
               "sharing");

static _Thread_local struct error last_error;

tcopy_status api_return(int r, const struct error *error)
{
	if (r >= 0)
		return TCOPY_OK;

	last_error = *error;
	return (tcopy_status)error->code;
}

int api_check(tcopy_status status, struct error *error)
{
	if (status == TCOPY_OK)
		return 0;

	*error = last_error;
	return -1;
}

int api_check_name(const char *name, struct error *error)
{
	struct wire_text checked;

	if (api_require(name, error) < 0)
		return -1;
	return wire_to_name(wire_from_string(name), &checked, error);
}

static int read_size(struct api_struct type, const void *theirs, size_t *size, struct error *error)
{
	memcpy(size, theirs, sizeof(*size));
	if (*size < type.first_size || *size > MAX_STRUCT_BYTES)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the size field of a %s is %zu: set it to sizeof(%s)", type.name,
		                 *size, type.name);
	return 0;
}

int api_read(struct api_struct type, void *ours, const void *theirs, struct error *error)
{
	size_t their_size;

	memset(ours, 0, type.size);
	if (!theirs)
		return 0;
	if (read_size(type, theirs, &their_size, error) < 0)
		return -1;

	for (size_t i = type.size; i < their_size; i++)
		if (((const char *)theirs)[i] != 0)
			return error_set(
				error, ERROR_UNSUPPORTED,
				"a %s has a field that libtcopy %s does not know, or its size "
				"field, %zu, is not sizeof(%s)",
				type.name, PACKAGE_VERSION, their_size, type.name);
	memcpy(ours, theirs, MIN(type.size, their_size));
	return 0;
}

int api_write(struct api_struct type, void *theirs, const void *ours, struct error *error)
{
	size_t their_size;

	if (read_size(type, theirs, &their_size, error) < 0)
		return -1;

	memcpy(theirs, ours, MIN(type.size, their_size));
	if (their_size > type.size)
		memset((char *)theirs + type.size, 0, their_size - type.size);
	memcpy(theirs, &(size_t){ MIN(type.size, their_size) }, sizeof(size_t));
	return 0;
}

const char *tcopy_last_error(void)
{
	return last_error.message;
}

const char *tcopy_version(void)
{
	return PACKAGE_VERSION;
}

static bool is_dtype(tcopy_dtype dtype)
{
	return (int)dtype > DTYPE_NONE && (int)dtype < DTYPE_END;
}

const char *tcopy_dtype_name(tcopy_dtype dtype)
{
	return is_dtype(dtype) ? dtype_name((enum dtype)dtype) : NULL;
}

size_t tcopy_dtype_size(tcopy_dtype dtype)
{
	return is_dtype(dtype) ? (size_t)dtype_size((enum dtype)dtype) : 0;
}

tcopy_status tcopy_dtype_from_name(const char *name, tcopy_dtype *dtype)
{
	struct error error;
	enum dtype found;

	if (api_require(name, &error) < 0 || api_require(dtype, &error) < 0 ||
	    dtype_from_name(name, &found, &error) < 0)
		return api_return(-1, &error);

	*dtype = (tcopy_dtype)found;
	return TCOPY_OK;
}
