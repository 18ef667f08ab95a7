/* A link across fork: the daemon clones the connection onto a new socket, which the child takes. */
#pragma once

#include "client/link/link.h"

/* The three steps of pthread_atfork(). The first leaves the link locked. */
void link_before_fork(struct link *link);
void link_after_fork_in_parent(struct link *link);
void link_after_fork_in_child(struct link *link, bool has_mappings);
