/* The library's report of channels, with rates, and as tables. */
#pragma once

#include "client/ctl/output.h"

/* Adds rates since the report @before, which may be NULL. They are null for a new channel. */
void channels_add_rates(json_t *channels, const json_t *before, double span_s);

void print_channels(const json_t *channels);
