/*
 * An open that never waits. It takes the steps of tcopy_open(), one each time that it is advanced:
 * it asks for the name, watches for a version that would do, and asks again.
 */
#pragma once

#include "client/objects/bundle.h"

struct opening {
	tcopy_client *client; /* borrowed */
	char *name;
	tcopy_open_options options;
	int64_t deadline_ms;
	uint64_t seen; /* no version up to this is worth asking for */
	enum {
		OPENING_IDLE,
		OPENING_ASKING,
		OPENING_WATCHING
	} state;
	struct exchange exchange;
	uint64_t request_id;
	struct alarm *alarm; /* borrowed; it rings when the daemon has answered */
	int64_t wake_ms;     /* when to advance it, if that has not rung */
};

/* @options are checked. It needs opening_deinit() even if this fails. */
int opening_init(struct opening *opening, tcopy_client *client, const char *name,
                 const tcopy_open_options *options, struct alarm *alarm, struct error *error);
/* Returns 0 with the bundle, or 1 if it goes on. It does no harm to call this early. */
int opening_advance(struct opening *opening, tcopy_bundle **bundlep, struct error *error);
/* Calls off what is with the daemon. */
void opening_deinit(struct opening *opening);
