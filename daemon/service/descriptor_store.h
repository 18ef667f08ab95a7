/* The supervisor's descriptors, which it hands to each daemon as systemd would. */
#pragma once

#include "src/base/table.h"

/* With names of 6 bytes, the most that one environment variable can list is 18,700. */
#define STORE_CAPACITY 17000

/* A zeroed store is empty. */
struct descriptor_store {
	struct table table;
};

/* Takes @fd, even if it fails. It replaces one of the same name. */
int descriptor_store_add(struct descriptor_store *store, const char *name, int fd,
                         struct error *error);
void descriptor_store_remove(struct descriptor_store *store, const char *name);
void descriptor_store_deinit(struct descriptor_store *store);

/*
 * In a child that is about to exec: renumbers the descriptors, and lists them in its
 * environment.
 */
int descriptor_store_hand_over(const struct descriptor_store *store, struct error *error);
