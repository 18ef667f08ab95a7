/*
 * The host and the first GPU, for tests of the device table. What is started here ends by
 * itself.
 */
#pragma once

#include <sys/types.h>

#include "src/device/cuda/probe.h"
#include "tests/support/reference.h"
#include "tests/support/runner.h"

extern struct device *gpus[MAX_GPUS];
extern size_t n_gpus;
extern struct device *host, *gpu;
extern const struct device_ops *ops; /* the GPU's */
extern struct stream *stream;
extern struct error error;

/* The two ways to share, for TEST_LOOP. */
extern const enum sharing sharings[2];

/* These set the devices. */
int fixture_try_probe(void);
void fixture_probe(void);
/* Sets the devices and the stream. */
void fixture_start(void);

/* At least @n_bytes on the GPU, not committed. */
struct memory fixture_allocate(uint64_t n_bytes, enum sharing sharing);

/* Plans and executes. */
int fixture_copy(struct operand dst, struct operand src);
void fixture_write(uintptr_t address, const void *bytes, size_t n_bytes);
void fixture_read(void *bytes, uintptr_t address, size_t n_bytes);
/* Whether each of these bytes on the GPU is @value. */
bool fixture_holds(uintptr_t address, uint8_t value, size_t n_bytes);

/* Another process, and a socket to it. */
struct peer {
	pid_t pid;
	int socket;
};

/* Forks, runs @body with the other end of the socket, and exits. */
struct peer peer_start(void (*body)(int socket));
/* Returns the wait status. */
int peer_wait(struct peer peer);

/* Leaves the descriptor to the caller. */
void peer_send(int socket, const struct memory_export *export);
struct memory_export peer_receive(int socket);
void peer_signal(int socket);
void peer_await_signal(int socket);
