/* A graph is the work that one stream captured, in order. Each launch queues a copy of it. */
#pragma once

#include "tests/standin/stream.h"

/* Both take a list of work. */
CUgraph graph_new(struct work *nodes);
void graph_free_nodes(struct work *nodes);
