/* Copies between the caller's host memory and GPU tensors, in chunks through a staging. */
#pragma once

#include "client/copy/staging.h"

/* The room that a copy of so many elements takes. */
int64_t staged_copy_bytes(int64_t n_elements, enum dtype dst, enum dtype src);

/* Initialises a zeroed @staging for copies whose staged_copy_bytes() sum to @n_bytes, if not 0. */
int staged_copy_prepare(struct staging_tensor *staging, tcopy_client *client, int64_t n_bytes,
                        struct error *error);

/*
 * In @plan the tensor's side is on remote_gpu, and its address counts from its storage's start. A
 * source on the host has been read when this returns. The copy is done after staging_finish().
 */
int staged_copy_add(struct staging_tensor *staging, uint64_t tensor, const struct plan *plan,
                    struct error *error);
