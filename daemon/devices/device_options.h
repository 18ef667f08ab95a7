/* What the command line says about devices. */
#pragma once

#include "src/device/backend.h"

/* DEVICE=SIZE */
struct limit_option {
	const char *argument;
	struct device_name device;
	double amount;
	bool is_percentage; /* of the device's memory; else bytes */
	bool is_for_each_user;
};

struct device_options {
	unsigned n_threads;                  /* for a host copy; 0 chooses */
	enum sharing sharings[MAX_BACKENDS]; /* --NAME-sharing, by backend_index() */
	unsigned start_timeout_s;            /* --trial-timeout */
	struct limit_option memory_limits[4 * MAX_GPUS];
	size_t n_memory_limits;
};
