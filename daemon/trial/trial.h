/* Finds out which ways to share work, since a driver may claim one and then deliver zeros. */
#pragma once

#include "src/device/cuda/probe.h"

/* For each way to share, why it failed its trial. The code is ERROR_NONE if it did not. */
struct verdicts {
	struct error of[SHARING_IPC + 1];
};

/*
 * Tries every way that each GPU claims, all GPUs at once, and fills @verdicts, which has one for
 * each. A way gets @timeout_s. This process makes no driver call.
 */
void trial_run(struct device *const *gpus, size_t n_gpus, unsigned timeout_s,
               struct verdicts *verdicts);
