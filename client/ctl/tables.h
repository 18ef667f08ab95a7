/* The tables that several commands make of the library's reports. */
#pragma once

#include "client/ctl/columns.h"

/* Adds a cell with the member @key as a size, or "-" if it is no number. */
void add_size(struct columns *columns, const json_t *object, const char *key);

void print_devices(const json_t *devices);
void print_clients(const json_t *clients);
