/*
 * A device is the host or one GPU, behind one table of operations. Any thread may call them, but a
 * stream serves one thread at a time. "GPU" means any device whose memory the host cannot address,
 * whoever made it. backend.h has what concerns a whole kind of device.
 */
#pragma once

#include <stdatomic.h>

#include "src/device/move.h"
#include "src/plan/plan.h"

/* In one process, of all backends together. A set of GPUs fits a uint64_t. */
#define MAX_GPUS 64
#define IPC_HANDLE_BYTES 64
/* The usual unit of segments: a huge page, and the smallest block CUDA shares alone. */
#define MEMORY_MIN_GRANULARITY (2 * MIB)
#define SMALL_WRITE_MAX_BYTES 1024
#define STAGING_COUNT 2
#define STAGING_BYTES (8 * MIB)

/*
 * How memory reaches another process, the preferred way first. The numbers are the protocol's and
 * the public header's.
 */
enum sharing {
	SHARING_AUTO,
	SHARING_MEMFD, /* a descriptor for mmap() */
	SHARING_VMM,   /* a descriptor for the device's driver; it keeps the memory alive */
	SHARING_IPC,   /* IPC_HANDLE_BYTES that the driver opens, valid while the exporter lives */
};
#define N_SHARINGS (SHARING_IPC + 1)

/* Visits each way in a set of 1 << way. */
#define FOR_EACH_SHARING(way, set)                                          \
	for (enum sharing way = SHARING_MEMFD; (way) < N_SHARINGS; (way)++) \
		if ((set)&1U << (way))

/* A GPU's UUID, which no GPU of any backend shares, or all zeros for the host. */
struct device_id {
	uint8_t bytes[16];
};

struct device {
	struct device_traits traits;
	const struct backend *backend; /* NULL if it is not known */
	const char *prefix;            /* of its name: that of its backend */
	const struct device_ops *ops;
	struct device_id id;
	int ordinal;             /* its number among this process's devices of that backend */
	unsigned index;          /* its place among all backends' devices, set by who lists them */
	char model[128];         /* "NVIDIA H100 80GB HBM3", "host memory" */
	uint64_t n_bytes;        /* all the memory it has */
	uint64_t granularity;    /* of allocations; a power of two */
	uint64_t page_bytes;     /* if it can also allocate and discard single pages; else 0 */
	unsigned sharings;       /* 1 << sharing, for each way that it claims to support */
	atomic_bool is_started;  /* this process has a context on it, so more work there is cheap */
	atomic_bool has_kernels; /* they are loaded, which can stall a context and take memory */
	atomic_bool has_shared_stream; /* for stream_borrow, with its staging */
	atomic_bool lost;              /* an error has left it unusable until this process ends */
};

_Static_assert(offsetof(struct device, traits) == 0, "device_is_host() relies on it");

/* What another process needs in order to import memory. */
struct memory_export {
	enum sharing sharing;
	uint64_t n_bytes;
	int fd; /* -1 for SHARING_IPC */
	uint8_t ipc_handle[IPC_HANDLE_BYTES];
};

/* One allocation, or one import of it, mapped in this process. */
struct memory {
	struct device *device;
	uintptr_t address;
	bool imported;
	struct memory_export shared; /* an import keeps no descriptor */
};

/* STAGING_BYTES of host memory, pinned if the backend pins, and as many of the GPU's own. */
struct staging {
	uintptr_t host;
	uintptr_t scratch;
};

/* A queue of work on a device, run in order. Backends embed it in a larger struct. */
struct stream {
	struct device *device;

	/* GPUs only. */
	struct staging staging[STAGING_COUNT];
	bool writes_host; /* queued work may still write to a tensor there; synchronise clears it */
	uint64_t n_staged; /* chunks so far, which take the slots in turn */
	/* The host's copy that takes the last chunk out of its slot, if that has yet to run. */
	bool has_undrained;
	struct plan undrained;
};

/* Bytes that travel with the work itself, and so need no transfer. */
struct small_write {
	uintptr_t address; /* a multiple of 4 */
	const void *bytes;
	uint32_t n_bytes; /* a multiple of 4, up to SMALL_WRITE_MAX_BYTES */
};

struct device_ops {
	void (*free)(struct device *device);

	/*
	 * @n_bytes is a multiple of the granularity, or of a page. The memory must be committed
	 * before use.
	 */
	int (*allocate)(struct device *device, uint64_t n_bytes, enum sharing sharing,
	                struct memory *memory, struct error *error);
	/* Never blocks. The caller owns the new descriptor, which is close-on-exec. */
	int (*export)(const struct memory *memory, bool writable, struct memory_export *export,
	              struct error *error);
	/* Leaves the descriptor to the caller. */
	int (*import)(struct device *device, const struct memory_export *export, bool writable,
	              struct memory *memory, struct error *error);
	/* Undoes allocate or import. No queued work may still use the memory. */
	void (*release)(struct memory *memory);
	/* Only with page_bytes. Gives whole pages back to the system. They then read as zeros. */
	void (*discard)(const struct memory *memory, uint64_t offset, uint64_t n_bytes);
	/* Optional. How much more it could allocate now, beside other programs; 0 if it fails. */
	uint64_t (*count_free)(struct device *device);
	/* Waits for all the work that this process has queued on the device, on any stream. */
	int (*quiesce)(struct device *device, struct error *error);

	int (*stream_new)(struct device *device, struct stream **streamp, struct error *error);
	/* It must be idle. */
	void (*stream_free)(struct stream *stream);
	int (*synchronise)(struct stream *stream, struct error *error);
	/* Optional. Waits only for the work that was queued before the previous call of this. */
	int (*pace)(struct stream *stream, struct error *error);

	/* The rest queue work, which is done only after synchronise. */

	/* Makes part of a new allocation real and zero. It starts at a granule. */
	int (*commit)(struct stream *stream, uintptr_t address, uint64_t n_bytes,
	              struct error *error);
	int (*zero)(struct stream *stream, uintptr_t address, uint64_t n_bytes,
	            struct error *error);
	/* Both sides of the plan are on the stream's device, and it has at least one element. */
	int (*copy)(struct stream *stream, const struct plan *plan, struct error *error);

	/*
	 * At most 2 GiB in 100,000 moves. They run in any order, so none may touch what another
	 * writes. The list is read before it returns.
	 */
	int (*move)(struct stream *stream, const struct move *moves, size_t n_moves,
	            struct error *error);

	/* GPUs only. The bytes are read before it returns. No two writes may overlap. */
	int (*write_small)(struct stream *stream, const struct small_write *writes, size_t n_writes,
	                   struct error *error);

	/* Optional. Lets the backend's GPUs reach committed host memory, until it is unpinned. */
	int (*pin)(struct device *device, uintptr_t address, uint64_t n_bytes, bool writable,
	           struct error *error);
	void (*unpin)(struct device *device, uintptr_t address);

	/*
	 * Optional; call device_reach(). Finds out whether the device can use these bytes of @owner
	 * directly: pinned ones on the host, or a peer's, which it opens for writing if it can. A
	 * peer is of the same backend.
	 */
	int (*reach)(struct device *device, struct device *owner, uintptr_t address,
	             uint64_t n_bytes, bool *reached, struct error *error);

	/* GPUs only. Waits for the one stream that all threads share, which must go back idle. */
	int (*stream_borrow)(struct device *device, struct stream **streamp, struct error *error);
	void (*stream_return)(struct stream *stream);

	/* GPUs only. Waits for the work that was queued before a staging slot was last marked. */
	int (*staging_wait)(struct stream *stream, unsigned slot, struct error *error);
	int (*staging_mark)(struct stream *stream, unsigned slot, struct error *error);
	/*
	 * GPUs only. The host's side is memory that the GPU has reached, or a staging slot, which
	 * for an upload may be that of another backend's stream.
	 */
	int (*upload)(struct stream *stream, uintptr_t dst, uintptr_t src, uint64_t n_bytes,
	              struct error *error);
	int (*download)(struct stream *stream, uintptr_t dst, uintptr_t src, uint64_t n_bytes,
	                struct error *error);
};

/* "cpu" or "cuda:N". A GPU of no known backend goes by its id. */
struct text device_text(const struct device *device);
/* "cpu" or "GPU-<uuid>". */
struct text device_id_text(const struct device_id *id);
/* Reads a GPU's id in that form, in any letter case. */
bool device_id_parse(const char *string, struct device_id *id);
bool device_id_is_host(const struct device_id *id);
bool device_id_equal(const struct device_id *a, const struct device_id *b);

/* "auto", "memfd", "vmm" or "ipc". */
const char *sharing_name(enum sharing sharing);

/* As the operation reach. What a device has no way to reach is no error: the copy is staged. */
int device_reach(struct device *device, struct device *owner, uintptr_t address, uint64_t n_bytes,
                 bool *reached, struct error *error);

/* Refuses a way to share that the device does not claim. */
int device_check_sharing(const struct device *device, enum sharing sharing, struct error *error);

/* The export operation of a device on which it is the importer that chooses its access. */
int memory_export_duplicate(const struct memory *memory, bool writable,
                            struct memory_export *export, struct error *error);
