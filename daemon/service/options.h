/* tcopyd's command line. */
#pragma once

#include <sys/types.h>

#include "daemon/store/account.h"
#include "src/device/cuda/probe.h"

/* DEVICE=SIZE */
struct limit_option {
	const char *argument;
	struct device_name device;
	double amount;
	bool is_percentage; /* of the device's memory; else bytes */
	bool is_for_each_user;
};

enum supervision {
	SUPERVISION_UNLESS_SYSTEMD,
	SUPERVISION_ON,
	SUPERVISION_OFF,
};

struct options {
	const char *socket;
	mode_t socket_mode;
	enum supervision supervision;
	bool detach;
	unsigned n_threads;
	enum sharing cuda_sharing;
	unsigned trial_timeout_s;
	struct limit_option memory_limits[4 * CUDA_MAX_DEVICES];
	size_t n_memory_limits;
	uint64_t allowances[N_ALLOWANCES]; /* for each user */
};

/* Returns 1 if it printed the help or the version, and there is nothing else to do. */
int options_parse(int argc, char **argv, struct options *options, struct error *error);
