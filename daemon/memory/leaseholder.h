/*
 * One client's leases. If the client vanishes without returning them, their segments give out no
 * more ranges until its mappings are known to be gone: a closed socket stops no process from
 * writing. On a GPU not even death does, so a segment that it had mapped writable never gives out a
 * range again.
 */
#pragma once

#include "daemon/memory/lease.h"
#include "daemon/work/chores.h"

/* Takes a lease, and gives what the client needs to map the segment. */
int leaseholder_export(struct leaseholder *holder, struct segment *segment, bool writable,
                       struct memory_export *export, struct error *error);
void leaseholder_return(struct leaseholder *holder, uint64_t segment_id);

/* Gives a forked child one of its parent's leases, if that is on host memory. */
int leaseholder_inherit(struct leaseholder *child, const struct lease *lease, struct error *error);
/* Its host mappings have passed to a process that the daemon does not know. */
void leaseholder_doubt(struct leaseholder *holder);

/* The holder's connection has closed. The next two are steps of chores, and true once done. */
void leaseholder_close(struct leaseholder *holder);
/* Stops its segments from giving out ranges. Finish this before its handles are deleted. */
bool leaseholder_suspect(struct leaseholder *holder, struct chores *chores);
/* Ends its leases. Unless its mappings are gone, they stay in doubt. */
bool leaseholder_clear(struct leaseholder *holder, bool are_unmapped, struct chores *chores);

/* The free bytes that only its mappings keep reserved, on @device or with NULL on all. */
uint64_t leaseholder_count_stranded(const struct leaseholder *holder, const struct device *device);
