/*
 * Tied weights. safetensors' save_model() stores one of a pair, and maps the other's key to that
 * one's in the metadata. tcopy saves both in full and keeps the metadata, so there the tie holds
 * only if the two are still equal.
 */
#pragma once

#include "client/files/checkpoint.h"
#include "client/files/fingerprints.h"

/*
 * Adds the tensors that only the metadata names, and sets the twins. No twin has another. Of a pair
 * that a pipe has in full, it only marks both as `may_be_tied`.
 */
int ties_find(struct checkpoint *checkpoint, struct meter *meter, struct error *error);

/* Ties the marked tensors that arrived equal. Each of them has been read, as its `cast_to`. */
int ties_settle(struct contents *contents, const struct fingerprints *fingerprints,
                struct error *error);
