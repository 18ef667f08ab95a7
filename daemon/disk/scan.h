/*
 * What the last daemon left in the state folder. It is read before the first client is served, and
 * only the names' small files are.
 */
#pragma once

#include "daemon/disk/name_file.h"

/* A name's file that is damaged, or of a newer format. Only its key is known. */
struct unreadable {
	struct table_link link;
	struct name_key key;
	struct error error;
	struct data_file **files; /* all that have that key */
	size_t n_files;
};

/* It may take a reference to the facts' stored bundle. */
typedef int name_visitor(void *context, const struct name_facts *facts, struct error *error);

/*
 * Visits each persistent name. Then it starts to remove the files that nothing refers to, so all
 * other references must be there by now.
 */
int folder_scan(struct folder *folder, name_visitor *visit, void *context, struct error *error);
/* From now on no file is removed. */
void folder_leave(struct folder *folder);

/* NULL if there is none, or no folder. */
struct unreadable *unreadable_find(const struct folder *folder, const char *name);
/* Once the file is replaced or removed. Accepts NULL. */
void unreadable_free(struct folder *folder, struct unreadable *unreadable);

/* For when the names have ended with their keeper: removes all but the persistent ones' files. */
void directory_tidy(const struct directory *directory);
