/* The edge of the library: between the public header's conventions and the project's own. */
#pragma once

#include <tcopy.h>

#include "src/base/error.h"

/* Ends a public call: if @r is negative, @error becomes this thread's last. */
tcopy_status api_return(int r, const struct error *error);

/* The reverse, for code that is built on public calls: fills @error if @status is a failure. */
int api_check(tcopy_status status, struct error *error);

/* Refuses a NULL argument by its name. */
#define api_require(argument, error) \
	((argument) ? 0 : error_set(error, ERROR_INVALID_ARGUMENT, "%s is NULL", #argument))

int api_check_name(const char *name, struct error *error);

struct api_struct {
	const char *name;
	size_t size;
	size_t first_size; /* in its first release: any smaller one is a caller's mistake */
};

#define API_STRUCT_ROW(type, last)                                                    \
	type * : (struct api_struct)                                                  \
	{                                                                             \
#type, sizeof(type), offsetof(type, last) + sizeof(((type *)0)->last) \
	}

/* Each struct that starts with its size, and its last field when it was first released. */
// clang-format off
#define API_STRUCT(pointer) _Generic(pointer, \
	API_STRUCT_ROW(tcopy_connect_options, daemon_ordinals), \
	API_STRUCT_ROW(tcopy_create_options, pinned), \
	API_STRUCT_ROW(tcopy_reinterpret_options, negate), \
	API_STRUCT_ROW(tcopy_tensor_info, borrowed), \
	API_STRUCT_ROW(tcopy_array, negate), \
	API_STRUCT_ROW(tcopy_copy_options, stream), \
	API_STRUCT_ROW(tcopy_put_options, stream), \
	API_STRUCT_ROW(tcopy_adopt_options, stream), \
	API_STRUCT_ROW(tcopy_publish_options, ephemeral), \
	API_STRUCT_ROW(tcopy_update_options, if_version), \
	API_STRUCT_ROW(tcopy_open_options, context), \
	API_STRUCT_ROW(tcopy_evict_options, context), \
	API_STRUCT_ROW(tcopy_bundle_options, n_metadata), \
	API_STRUCT_ROW(tcopy_lock_options, context), \
	API_STRUCT_ROW(tcopy_share_options, read_only), \
	API_STRUCT_ROW(tcopy_channel_options, pinned), \
	API_STRUCT_ROW(tcopy_frame_options, stream), \
	API_STRUCT_ROW(tcopy_subscribe_options, timeout_ms), \
	API_STRUCT_ROW(tcopy_channel_info, is_pinned_here), \
	API_STRUCT_ROW(tcopy_accept_options, persistent), \
	API_STRUCT_ROW(tcopy_transfer_info, doubts), \
	API_STRUCT_ROW(tcopy_load_options, context), \
	API_STRUCT_ROW(tcopy_save_options, context))
// clang-format on

/*
 * Reads such a struct, as an older or a newer header declared it, into @ours. Missing fields, or
 * all of them if @theirs is NULL, are zero. Unknown ones must be.
 */
#define api_read_struct(ours, theirs, error) api_read(API_STRUCT(ours), ours, theirs, error)
int api_read(struct api_struct type, void *ours, const void *theirs, struct error *error);

/* Fills as much of the caller's struct as it has. */
#define api_write_struct(theirs, ours, error) api_write(API_STRUCT(theirs), theirs, ours, error)
int api_write(struct api_struct type, void *theirs, const void *ours, struct error *error);
