/* Makes a channel again from the items of its record. Its members have gone on meanwhile. */
#pragma once

#include "daemon/persist/salvage.h"

/* It has no members yet. Whatever the result, a channel that it gives is in the store. */
int restore_channel(struct salvage *salvage, struct store *store,
                    const Tcopy__Catalogue__Channel *message, struct channel **channelp,
                    struct error *error);
int restore_member(struct salvage *salvage, struct store *store, struct channel *channel,
                   const Tcopy__Catalogue__Member *message, struct error *error);

/* After the last item. The channel takes the record. */
int restore_channel_finish(struct salvage *salvage, struct channel *channel,
                           const struct record_reader *reader, struct error *error);
/* After a failure. */
void restore_channel_abandon(struct store *store, struct channel *channel);
