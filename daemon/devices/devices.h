/* The devices that the daemon serves, each with its worker and its allocator. */
#pragma once

#include "daemon/service/options.h"
#include "daemon/devices/starter.h"
#include "src/device/cuda/probe.h"

struct served_device {
	struct device *device;
	struct worker *worker;
	struct allocator *allocator;
	struct starter starter; /* of a GPU */
};

/* Why a GPU is left out. The id is the host's if the driver as a whole has failed. */
struct gpu_fault {
	struct device_id id;
	struct error error;
};

struct devices {
	struct event_base *base;
	/*
	 * The host is first. The daemon's cuda:N is at N + 1, whatever the driver calls it. After
	 * those come the GPUs that it cannot use, but on which the last daemon left names.
	 */
	struct served_device list[1 + 2 * CUDA_MAX_DEVICES];
	size_t count, n_missing;
	struct error no_gpu; /* why, if there is none */
	struct gpu_fault faults[CUDA_MAX_DEVICES];
	size_t n_faults;
	bool driver_is_stuck; /* a thread has never come back from starting it */
};

/*
 * It makes no context. A limit on a GPU that is not there is a mistake, unless the last daemon has
 * had that GPU.
 */
int devices_init(struct devices *devices, struct event_base *base, const struct options *options,
                 bool is_restart, struct error *error);
/*
 * Runs the event loop until all work has finished and all memory is freed. Nothing may hold a
 * storage. Returns false if a thread is stuck in the driver, and then the process must end at once.
 */
bool devices_deinit(struct devices *devices);

int devices_find(struct devices *devices, const struct device_name *name,
                 struct served_device **servedp, struct error *error);
/* For the last daemon's memory, whose device is made up if the daemon has no such GPU. */
int devices_find_for_restore(struct devices *devices, const struct device_id *id,
                             struct served_device **servedp, struct error *error);

/* As starter_await(), for any of the devices. */
void devices_await(struct devices *devices, const struct device *device, struct gpu_wait *wait);

/* Fails if a device is lost. */
int devices_check(const struct devices *devices, struct error *error);
