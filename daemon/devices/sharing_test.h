/* Finds out which ways to share work, since a driver may claim one and then deliver zeros. */
#pragma once

#include "src/device/backend.h"

/* What is known about one GPU's ways to share. Sets of ways have 1 << way for each. */
struct verdicts {
	unsigned untried;            /* the ways that still need their test */
	struct error of[N_SHARINGS]; /* why a way failed its test, or ERROR_NONE */
};

/* Tests each untried way, for at most @timeout_s. This process makes no driver call. */
void sharing_test_run(const struct device *gpu, unsigned timeout_s, struct verdicts *verdicts);

/* The ways that @device claims and that have not failed. */
unsigned verdicts_usable(const struct verdicts *verdicts, const struct device *device);
/*
 * Gives the @wanted way if it is usable, or for SHARING_AUTO the preferred one of those that are.
 */
int verdicts_choose(const struct verdicts *verdicts, const struct device *device,
                    enum sharing wanted, enum sharing *sharing, struct error *error);
/* Appends to the message of @error why each of these @ways is not usable. */
void verdicts_explain(const struct verdicts *verdicts, unsigned ways, struct error *error);
