/*
 * The tensors of the tiers' chaos test. Each word follows from its model, its weight and its place,
 * and holds the seed with which it was written. So one that is being written can be checked too.
 */
#pragma once

#include "tests/chaos/actor.h"

struct weight {
	int model, number;
};

int64_t weight_count_words(const struct ledger *ledger, struct weight weight);
/* The caller frees them. */
uint64_t *weight_make_words(const struct ledger *ledger, struct weight weight, uint64_t seed);
/* Ends the process unless each word has a seed from @least to what *@most is once it is read. */
void weight_verify(struct actor *actor, struct weight weight, const void *mapped, uint64_t least,
                   const _Atomic uint64_t *most);
