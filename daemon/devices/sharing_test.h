/* Finds out which ways to share work, since a driver may claim one and then deliver zeros. */
#pragma once

#include "src/device/device.h"

struct verdicts {
	unsigned untried;                 /* 1 << way, for each that still needs its trial */
	struct error of[SHARING_IPC + 1]; /* why a way failed its trial, or ERROR_NONE */
};

/* Tries each untried way, for at most @timeout_s. This process makes no driver call. */
void trial_run(const struct device *gpu, unsigned timeout_s, struct verdicts *verdicts);

/* The best way that @device claims and that has not failed, if it is the @wanted one or that is
 * auto. */
int verdicts_choose(const struct verdicts *verdicts, const struct device *device,
                    enum sharing wanted, enum sharing *sharing, struct error *error);
/* Why a GPU's @way cannot be chosen. */
const char *verdicts_why_not(const struct verdicts *verdicts, enum sharing way);
