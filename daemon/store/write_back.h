/* Brings a name's files up to date with its current version's memory. */
#pragma once

#include "daemon/store/saving.h"

/* The caller sets the first part, zeroes the rest, and keeps what it points at. */
struct write_back {
	struct store *store;
	struct version *version;
	struct progress *progress;
	struct waiter *waiter; /* is done now or later. After a success, the name has the files */

	bool has_turn;
	struct waiter step;
	struct saving saving;
	struct name_write write;
};

void write_back_start(struct write_back *write_back);
/* Until then, the files are no spares. Accepts a zeroed one. */
void write_back_deinit(struct write_back *write_back);
