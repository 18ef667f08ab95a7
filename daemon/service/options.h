/* tcopyd's command line. */
#pragma once

#include <sys/types.h>

#include "daemon/devices/device_options.h"
#include "daemon/store/account.h"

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
	struct device_options devices;
	const char *state_dir; /* NULL for none */
	struct limit_option
		disk_limits[2]; /* for all, and for each user; with no argument if unset */
	uint64_t allowances[N_ALLOWANCES]; /* for each user */
};

/* Returns 1 if it printed the help or the version, and there is nothing else to do. */
int options_parse(int argc, char **argv, struct options *options, struct error *error);
