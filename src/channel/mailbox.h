/*
 * The socket on which the daemon leaves each new reader's cursor and line for the writer. So the
 * writer learns of a reader with no request, even once that daemon has gone. Nothing here blocks.
 */
#pragma once

#include <stdbool.h>

#include "src/base/error.h"

#define LETTER_COMMAND_SIZE 72

enum {
	MAILBOX_DAEMONS_END,
	MAILBOX_WRITERS_END
};

struct letter {
	uint64_t id;
	uint32_t place; /* in the roster */
	uint32_t pid, uid;
	uint32_t unused;
	char command[LETTER_COMMAND_SIZE];
};

struct letter_fds {
	int cursor, line;
};

int mailbox_create(int ends[2], struct error *error);
/* It borrows the descriptors. */
int mailbox_send(int end, const struct letter *letter, struct letter_fds fds, struct error *error);

enum mailbox_result {
	MAILBOX_EMPTY,
	MAILBOX_LETTER, /* its descriptors are the caller's */
	MAILBOX_ENDED,  /* no daemon will send any more */
};

/* After a failure the letter is lost, and the daemon must be asked to send it again. */
int mailbox_receive(int end, struct letter *letter, struct letter_fds *fds, struct error *error);
/* Throws the letters away. Returns whether there were any. */
bool mailbox_clear(int end);
