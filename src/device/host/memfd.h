/* Host memory that other processes can map. These are the host's operations of device.h. */
#pragma once

#include "src/device/device.h"

/* It keeps other users from reopening a read-only descriptor through /proc. */
#define MEMFD_MODE 0600

int memfd_allocate(struct device *device, uint64_t n_bytes, enum sharing sharing,
                   struct memory *memory, struct error *error);
int memfd_export(const struct memory *memory, bool writable, struct memory_export *export,
                 struct error *error);
int memfd_import(struct device *device, const struct memory_export *export, bool writable,
                 struct memory *memory, struct error *error);
void memfd_release(struct memory *memory);
void memfd_discard(const struct memory *memory, uint64_t offset, uint64_t n_bytes);

/* Backs up to one granule of a new allocation, by a huge page if it can. Returns 0 or an errno. */
int memfd_commit_granule(char *granule, size_t n_bytes);
