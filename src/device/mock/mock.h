/*
 * A backend for tests, and the smallest whole one: two GPUs whose memory the host cannot address.
 * It cannot pin, reach a peer, lend, mark a stream or share by IPC handle. It is never installed.
 */
#pragma once

#include "src/device/backend.h"

extern const struct backend mock_backend;
