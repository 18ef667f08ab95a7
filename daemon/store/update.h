/*
 * An update is a draft that keeps entries of a name's current version, its base. Those stay as
 * writable as they were published, though the base was opened read-only. So the draft's handle is
 * read-only, and all that its maker can do with it is to publish it in the base's place.
 */
#pragma once

#include "daemon/store/handles.h"
#include "daemon/store/names.h"

/* Makes a new @draft an update of @base. An older one, which a fork may have copied, must be one.
 */
int update_set_base(struct handle *draft, bool is_new, const struct handle *base, uid_t uid,
                    struct error *error);
/* Adds entries of @base, which update_set_base() has accepted. */
int update_keep_entries(struct bundle *draft, const struct bundle *base, size_t first, size_t count,
                        struct error *error);
/* Finds the name of which a bundle is an update. It is an ERROR_CONFLICT if that has moved on. */
int update_find_name(const struct bundle *update, const struct names *names, const char *chars,
                     const struct name **namep, struct error *error);
