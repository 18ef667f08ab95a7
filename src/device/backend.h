/*
 * A backend is a kind of device. Outside src/device/, code knows a kind only through this header.
 * Call the functions below, not a backend's operations: they refuse what a backend lacks.
 */
#pragma once

#include "src/device/device.h"

#define MAX_BACKENDS 8

/* A program's names for a GPU's default streams. The numbers are the public header's. */
#define STREAM_DEFAULT ((void *)1)
#define STREAM_PER_THREAD ((void *)2)

/* A point in one of the program's own streams. Backends embed it in a larger struct. */
struct marker {
	const struct backend *backend;
};

/* What `tcopyctl doctor` tells a user to do. Each is one or more sentences, less the last stop. */
struct backend_advice {
	const char *no_access;  /* a process cannot start the driver, or see a GPU */
	const char *no_sharing; /* memory does not reach another process */
	const char *full;       /* how to see who fills a GPU */
	const char *stuck;      /* a check hangs or crashes */
};

/* The host has only the first two members. Any thread may call the operations. */
struct backend {
	const char *name;  /* in lower case, with no '-' or ':'. Its GPUs are NAME:0 and so on */
	unsigned sharings; /* 1 << sharing, for each way that one of its devices may have */

	const char *driver;           /* for messages: "the NVIDIA driver" */
	const char *visible_variable; /* in the environment, if one can hide GPUs from a process */
	struct backend_advice advice;

	/*
	 * Loads the driver and lists the GPUs that this process sees, at least one, in the order of
	 * their ordinals; the caller frees each. A GPU must take no memory until it is first used.
	 * With no driver or no GPU, and where is_forked(), it fails with ERROR_UNSUPPORTED.
	 */
	int (*probe)(struct device *devices[MAX_GPUS], size_t *n_devices, struct error *error);
	/* After a failure to start: whether there is simply no GPU, and not a broken driver. */
	bool (*is_absent)(void);
	/*
	 * Whether this is a child forked after the driver started. The daemon lends such a child no
	 * GPU memory, so there the backend must refuse all work, and only give memory back.
	 */
	bool (*is_forked)(void);

	/* The rest are optional, and concern the program's own memory and streams. */

	/* Gives the ordinal of the GPU that has @address, or -1 if none of this backend's has. */
	int (*locate)(uintptr_t address, int *ordinal, struct error *error);
	/*
	 * Refuses bytes that are not all @device's. If that is the host, it refuses those that are
	 * a GPU's alone, and must not start the driver in order to find out.
	 */
	int (*check_private)(struct device *device, uintptr_t address, uint64_t n_bytes,
	                     struct error *error);
	/* Exports, by SHARING_IPC, the whole allocation around @address, which starts at @base. */
	int (*lend)(struct device *gpu, uintptr_t address, struct memory_export *export,
	            uintptr_t *base, struct error *error);

	/* All or none. Without them, programs have no streams for tcopy to wait for. */
	int (*marker_new)(struct device *gpu, void *stream, struct marker **markerp,
	                  struct error *error);
	int (*marker_wait)(struct marker *marker, struct error *error);
	void (*marker_free)(struct marker *marker);
	/* Whether copy_in_stream can use the marker's stream for @gpu. */
	bool (*marker_is_on)(const struct marker *marker, struct device *gpu);
	/* Moves it behind the work so far in @stream, which is its own. It needs no memory. */
	int (*marker_renew)(struct marker *marker, void *stream, struct error *error);
	/*
	 * Queues a plan whose source is on @gpu in one of the program's streams.
	 * Its destination is there too, or else is pinned host memory, and the plan is dense.
	 */
	int (*copy_in_stream)(struct device *gpu, void *stream, const struct plan *plan,
	                      struct error *error);
};

/* The table in backends.c: the host, at least one backend of GPUs, and NULL. */
extern const struct backend *const backends[];

/* Visits the backends after the host's. Their places in the table count from 1. */
#define FOR_EACH_GPU_BACKEND(backend)                                                           \
	for (const struct backend *const *row_ = backends + 1, *(backend); ((backend) = *row_); \
	     row_++)

/* The one that is meant where nothing names another, and the only one in protocol version 1. */
static inline const struct backend *backend_default(void)
{
	return backends[1];
}

size_t backend_index(const struct backend *backend);
/* The backend of GPUs with this name, in any letter case, or NULL. */
const struct backend *backend_find(const char *name, size_t length);

/* The first value of one of a backend's GPUs. */
static inline struct device backend_device(const struct backend *backend,
                                           const struct device_ops *ops, int ordinal)
{
	return (struct device){
		.backend = backend, .prefix = backend->name, .ops = ops, .ordinal = ordinal
	};
}

/* A device as a user names it: by an ordinal that someone must still look up, or by its id. */
struct device_name {
	const struct backend *backend; /* NULL if it is named by @id, as the host always is */
	int ordinal;
	struct device_id id;
};

/* Reads "cpu", "GPU-<uuid>", and for each backend "NAME" and "NAME:N", in any letter case. */
int device_name_parse(const char *string, struct device_name *name, struct error *error);
struct text device_name_text(const struct device_name *name);

/* Whether this is a forked child that cannot use the device, and so has no work on it. */
static inline bool device_is_forked(const struct device *device)
{
	return !device_is_host(device) && device->backend->is_forked();
}

/* Asks the drivers which device has @address. It fails if none of them can tell. */
int device_locate(uintptr_t address, struct device_name *name, struct error *error);

/* Refuses the program's own bytes if a driver knows that they are not all @device's. */
int device_check_private(struct device *device, uintptr_t address, uint64_t n_bytes,
                         struct error *error);

/* As the operation lend. */
int device_lend(struct device *device, uintptr_t address, struct memory_export *export,
                uintptr_t *base, struct error *error);

static inline bool stream_is_default(const void *stream)
{
	return !stream || stream == STREAM_DEFAULT || stream == STREAM_PER_THREAD;
}

static inline bool backend_has_markers(const struct backend *backend)
{
	return backend->marker_new != NULL;
}

/* Refuses a stream that the program names, if the backend has no markers. */
int backend_check_markers(const struct backend *backend, struct error *error);

/*
 * Marks the work queued so far in one of the program's streams of @backend. @gpu says whose default
 * stream is meant, and may be NULL for any other stream. A NULL @stream is STREAM_DEFAULT.
 */
int marker_new(const struct backend *backend, struct device *gpu, void *stream,
               struct marker **markerp, struct error *error);
/* Sleeps until that work is done. */
int marker_wait(struct marker *marker, struct error *error);
void marker_free(struct marker *marker);

static inline bool marker_is_on(const struct marker *marker, struct device *gpu)
{
	return marker->backend == gpu->backend && gpu->backend->marker_is_on(marker, gpu);
}
