/* The metadata of an update: its base's, in order, with some values replaced and others added. */
#pragma once

#include <tcopy.h>

#include "src/base/error.h"

/* It borrows its text from both sides. Zeroed, it is empty. */
struct merged_metadata {
	tcopy_metadatum *items;
	size_t count;
	char *state_dict; /* its one value that is made of both */
};

/* It needs merged_metadata_deinit() even if this fails. A key that is @given twice stays so. */
int merged_metadata_init(struct merged_metadata *merged, const tcopy_bundle *base,
                         const tcopy_metadatum *given, size_t n_given, struct error *error);
void merged_metadata_deinit(struct merged_metadata *merged);
