/*
 * The processes of a probe. CUDA does not survive fork(), so a probe starts all its peers before it
 * starts the driver. None outlives the process that started it.
 */
#pragma once

#include <sys/types.h>

#include "src/base/text.h"
#include "src/base/util.h"

struct peer {
	const char *name;
	pid_t pid; /* 0 once it is reaped, and for a parent */
	int socket;
	struct text *last_words; /* in memory that both processes share */
};

/* Ends this process and its peers. The cause reaches the probe's last line from any process. */
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);
/* The same in the first process, for what the machine lacks. */
_Noreturn void skip(const char *format, ...) PRINTF_LIKE(1);
/* For a system call's result. */
void require(bool succeeded, const char *call);

/* Runs @role in a new process. */
struct peer *peer_start(const char *name, void (*role)(struct peer *parent));

/* Both fail with the peer's own words if it has failed. A descriptor of -1 is none. */
void peer_send(struct peer *peer, const void *bytes, size_t n_bytes, int fd);
int peer_receive(struct peer *peer, void *bytes, size_t n_bytes);

/* A message that says only "your turn". */
void peer_notify(struct peer *peer);
void peer_await(struct peer *peer);

/* Whether a message has come, or the peer has hung up. */
bool peer_is_ready(const struct peer *peer);

/* Waits for the peer to end. Returns why it failed, or NULL. */
const char *peer_outcome(struct peer *peer);
/* The same, but its failure is this process's too. */
void peer_join(struct peer *peer);
void peer_kill(struct peer *peer);
