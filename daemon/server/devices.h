/* The devices that the daemon serves, each with its worker and its allocator. */
#pragma once

#include "daemon/memory/allocator.h"
#include "daemon/options.h"
#include "daemon/trial/trial.h"

struct served_device {
	struct device *device;
	struct worker *worker;
	struct allocator *allocator;
	struct verdicts verdicts;
};

/* Why a GPU is left out. The id is the host's if the driver as a whole has failed. */
struct gpu_fault {
	struct device_id id;
	struct error error;
};

/* The host is first. The daemon's cuda:N is at N + 1, whatever the driver calls it. */
struct devices {
	struct served_device list[1 + CUDA_MAX_DEVICES];
	size_t count;
	struct error no_gpu; /* why, if there is none */
	struct gpu_fault faults[CUDA_MAX_DEVICES];
	size_t n_faults;
};

/* A limit on a GPU that is not there is a mistake, unless the last daemon has had that GPU. */
int devices_init(struct devices *devices, struct event_base *base, const struct options *options,
                 bool is_restart, struct error *error);
/* Runs @base until all work has finished and all memory is freed. Nothing may hold a storage. */
void devices_deinit(struct devices *devices, struct event_base *base);

int devices_find(struct devices *devices, const struct device_name *name,
                 struct served_device **servedp, struct error *error);

/* Refuses a way to share that has failed its trial. */
int served_check_sharing(const struct served_device *served, enum sharing sharing,
                         struct error *error);

/* Fails if a device is lost. */
int devices_check(const struct devices *devices, struct error *error);
