/*
 * Telling whether two machines' parts hold the same bytes, by reading them. Nothing is remembered
 * from one transfer to the next, so no write can go unnoticed, whoever made it.
 *
 * A glance covers a few bytes, and can only show that two parts differ. A digest covers them all.
 * Both are xxHash, under a seed that each offer draws anew.
 */
#pragma once

#include "client/transfer/parts.h"

/* For a part that has bytes. */
int parts_glance(struct parts *parts, struct part *part, uint64_t seed, uint64_t *glance,
                 struct error *error);

/* Fills a digest for each part. It is zero for those whose byte in @chosen is. */
int parts_digest(struct parts *parts, const uint8_t *chosen, uint64_t seed, tcopy_digest *digests,
                 struct error *error);
