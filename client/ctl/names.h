/* What several commands make of the report of the names: where each is, and what has moved. */
#pragma once

#include "client/ctl/output.h"

/* Borrows the row of @name, or gives NULL. */
json_t *names_find(const json_t *names, const char *name);

/* A row for each name, with its tier and its use. The second adds its owner and source. */
void print_name_tiers(const json_t *names);
void print_names_long(const json_t *names);

/* A row for each tier that has names. */
void print_tiers(const json_t *names);

/* Two lines, from the status: the disk's use, and the moves so far. */
void print_disk_and_moves(const json_t *status);
