/* The replies that describe objects. */
#pragma once

#include "daemon/requests/call.h"

void call_reply_with_version(const struct call *call, uint64_t version);

/* These give the caller a new handle, with references of its own. */
int call_reply_with_tensor(const struct call *call, const struct grant *grant, struct error *error);
int call_reply_with_bundle(const struct call *call, const struct grant *grant, struct error *error);
/* For handles that have just been made. It deletes them if it fails. */
int call_reply_with_tensors(const struct call *call, struct handle *const *handles, size_t count,
                            struct error *error);
/* The same for the new tensors of one Create, of which there is at least one. */
void call_reply_briefly(const struct call *call, struct handle *const *handles, size_t count);
/* For a handle on a sealed bundle that the caller has already. */
int call_describe_bundle(const struct call *call, struct handle *handle, struct error *error);

/* Refuses a client of version 1, whose bundles were a handle for each tensor. */
int call_check_reads_manifests(const struct call *call, struct error *error);
