/* A channel's writer. These are the public calls of the same names, less their checks. */
#pragma once

#include "client/channel/audience.h"
#include "client/channel/member.h"
#include "client/channel/quarantine.h"

struct tcopy_channel {
	struct member member;
	struct ring_writer ring;
	struct quarantine quarantine;
	uint64_t next_sequence;                /* counting the commits that follow streams */
	_Atomic(const void *) known_host_data; /* of an earlier send; it needs no lock */
	bool is_closing;
	struct error failure; /* once its code is set, a stream has failed under a commit */

	/* One waiting thread polls for all, and the others wait for the member's condition. */
	bool has_poller;
	unsigned n_sleepers;
	bool owes_bell; /* a try has failed since the bell last rang */
	struct audience audience;
};

int channel_create(tcopy_client *client, const char *name, Tcopy__ChannelSettings *settings,
                   tcopy_channel **channelp, struct error *error);
int channel_write(tcopy_channel *channel, struct outline *outline, int64_t timeout_ms,
                  tcopy_frame **framep, struct error *error);
int channel_commit(tcopy_frame *frame, uint64_t *sequence, struct error *error);
int channel_await_readers(tcopy_channel *channel, size_t n_wanted, int64_t timeout_ms,
                          size_t *n_readers, struct error *error);
/* Unless it @ends_stream, the readers wait for another writer. */
int channel_close(tcopy_channel *channel, bool ends_stream, struct error *error);
