/*
 * The channels' journal. A channel's record is rewritten as each member comes and goes. Without a
 * keeper it does nothing: the members then go on without a daemon, and nobody can join them.
 */
#pragma once

#include "daemon/persist/record.h"

struct channel_recovery {
	struct channel_journal journal;
	struct recovery *recovery;
};

void channel_recovery_init(struct channel_recovery *channels, struct recovery *recovery);
