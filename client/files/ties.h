/*
 * Tied weights. safetensors' save_model() stores one of a pair, and maps the other's key to that
 * one's in the metadata. tcopy saves both in full and keeps the metadata, so there the tie holds
 * only if the two are still equal.
 */
#pragma once

#include "client/files/checkpoint.h"

/* Adds the tensors that only the metadata names, and sets the twins. No twin has another. */
int ties_find(struct checkpoint *checkpoint, struct meter *meter, struct error *error);
