/* A channel's reader. These are the public calls of the same names, less their checks. */
#pragma once

#include "client/channel/member.h"
#include "src/channel/ring_reader.h"

struct tcopy_reader {
	struct member member;
	struct ring_reader ring;
	bool is_orphaned;    /* no writer, daemon or keeper has the other end of its line */
	unsigned n_watchers; /* of its readiness: sleeping threads, and for good, its user */
	bool is_polled;
	bool is_ringing; /* its bell */
};

int reader_subscribe(tcopy_client *client, const char *name, int64_t timeout_ms,
                     tcopy_reader **readerp, struct error *error);
int reader_receive(tcopy_reader *reader, int64_t timeout_ms, tcopy_frame **framep,
                   struct error *error);
int reader_fd(tcopy_reader *reader, int *fd, struct error *error);
bool reader_has_writer(tcopy_reader *reader);
bool reader_has_ended(tcopy_reader *reader);
void reader_close(tcopy_reader *reader);
