/* The devices that the daemon serves, each with its worker and its allocator. */
#pragma once

#include "daemon/devices/device_options.h"
#include "daemon/devices/starter.h"

struct served_device {
	struct device *device;
	struct worker *worker;
	struct allocator *allocator;
	struct starter starter; /* of a GPU */
};

/* Why a GPU is left out. The id is the host's if the driver as a whole has failed. */
struct gpu_fault {
	const struct backend *backend;
	struct device_id id;
	struct error error;
};

struct devices {
	struct event_base *base;
	/*
	 * The host is first, and each device is at its index. Each backend's GPUs follow in turn,
	 * with ordinals that count only those served, whatever the driver calls them. After @count
	 * come the GPUs that the daemon cannot use, but on which the last one left names.
	 */
	struct served_device list[1 + 2 * MAX_GPUS];
	size_t count, n_missing;
	struct error no_gpu[MAX_BACKENDS]; /* by backend_index(): why, if it has none */
	struct gpu_fault faults[MAX_GPUS + MAX_BACKENDS];
	size_t n_faults;
	bool driver_is_stuck; /* a thread has never come back from starting one */
};

/*
 * It makes no context. A limit on a GPU that is not there is a mistake, unless the last daemon has
 * had that GPU.
 */
int devices_init(struct devices *devices, struct event_base *base,
                 const struct device_options *options, bool is_restart, struct error *error);
/* The daemon is leaving: nothing more is cached, and IPC memory that is mapped is not freed. */
void devices_stop(struct devices *devices);
/*
 * Runs the event loop until all work has finished and all memory is freed. Nothing may hold a
 * storage. Returns false if a thread is stuck in the driver, and then the process must end at once.
 */
bool devices_deinit(struct devices *devices);

size_t devices_count_gpus(const struct devices *devices, const struct backend *backend);

int devices_find(struct devices *devices, const struct device_id *id,
                 struct served_device **servedp, struct error *error);
int devices_find_by_name(struct devices *devices, const struct device_name *name,
                         struct served_device **servedp, struct error *error);
/* For the last daemon's memory, whose device is made up if the daemon has no such GPU. */
int devices_find_for_restore(struct devices *devices, const struct device_id *id,
                             struct served_device **servedp, struct error *error);

/* As starter_await(), for any of the devices. */
void devices_await(struct devices *devices, const struct device *device, struct gpu_wait *wait);

/* Fails if a device is lost. */
int devices_check(const struct devices *devices, struct error *error);
