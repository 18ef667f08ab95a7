/*
 * A supervised daemon and its clients, for a test to kill. Nobody else may die or complain, and
 * everything must be given back. $CHAOS_SEED chooses every process's steps, though not how they
 * interleave.
 */
#pragma once

#include <stdio.h>

#include "tests/chaos/ledger.h"
#include "tests/service/rig.h"
#include "tests/support/random.h"

#define MAX_CLIENTS 8

struct usage {
	int n_descriptors;
	int64_t memory_kib;
};

struct havoc {
	struct random random;
	struct ledger *ledger;
	FILE *log;
	pid_t daemon; /* that serves; the rig's is its supervisor */
	struct usage daemons_baseline, supervisors_baseline;
	const char *const *arguments; /* the daemon's */
	const char *harmless;         /* a part of the warnings that the test expects, or NULL */
	int64_t buffers_kib;          /* that the daemon's malloc may keep, beside the usual */
	const char *program;
	int n_clients;
	pid_t clients[MAX_CLIENTS];
	int64_t n_client_kills, n_daemon_kills, n_hangups;
};

/* A whole number from the environment. */
int64_t havoc_setting(const char *variable, int64_t fallback);

/* Each client is @program, with the arguments that actor_init() reads. */
void havoc_init(struct havoc *havoc, const char *program, int n_clients);
/* It borrows the daemon's @arguments, which must have --supervise. */
void havoc_init_with(struct havoc *havoc, const char *program, int n_clients,
                     const char *const *arguments);
/* Checks that the daemon and its supervisor have no more than they began with. */
void havoc_deinit(struct havoc *havoc);

/* Fails the test if any process has complained. */
void havoc_check_log(struct havoc *havoc);

/* Kills the client in @place, and starts another there. */
void havoc_replace_client(struct havoc *havoc, int place);
/* By SIGHUP if @n_kills is 0. With 2, its successor is killed too. Returns once another serves. */
void havoc_replace_daemon(struct havoc *havoc, int64_t n_kills);
/* A power cut, but for the page cache: the three steps, between which the test may look. */
void havoc_kill_everything(struct havoc *havoc);
void havoc_boot(struct havoc *havoc);
void havoc_start_clients(struct havoc *havoc);
/* Tells the clients that the test is over. None may be stopped, and all must succeed. */
void havoc_finish_clients(struct havoc *havoc);
