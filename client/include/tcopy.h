/*
 * libtcopy: tensors that a daemon owns and any number of processes map.
 *
 * Errors   Every call that can fail returns a tcopy_status, and writes its outputs only on success.
 *          After a failure, tcopy_last_error() says why.
 * Threads  Any call may come from any thread, and one that waits blocks no other. Only an object's
 *          last call (disconnect, unmap, close, free) must not race with others on that object.
 * Structs  One that starts with its size may grow, by fields of 8 bytes; the others never do. Zero
 *          asks for a field's default, and NULL for all the defaults:
 *
 *              tcopy_create_options options = { .size = sizeof(options), .device = "cuda:0" };
 *
 * Devices  "cpu", "GPU-<uuid>", "cuda:N" as this process numbers its GPUs, or "cuda" for the first.
 *          The CUDA driver is loaded only to look such a number up, to map a GPU tensor, and for
 *          the caller's own GPU memory and streams.
 * fork     A child goes on with its parent's clients, tensors, bundles and host mappings, on
 *          references of its own, so neither process affects the other's. Fences, locks, ephemeral
 *          names, borrowed tensors and places in channels stay the parent's. A child forked after
 *          CUDA started can use GPU tensors through the daemon, but cannot map them.
 * Waits    Each wait of a call honours its time-out, if it has one, and tcopy_set_interrupt(). The
 *          daemon gets half a second for each answer, however short the time-out.
 * Restarts If the daemon goes, the calls in flight fail with TCOPY_ERROR_DISCONNECTED, except that
 *          waits for a name or a lock go on, and the next call connects again. Tensors from before
 *          can be read through their mappings, and no more: open their names again. Channels go on.
 *
 * The library never prints, exits or touches signal handlers. A call may use 128 KiB of stack.
 */
#ifndef TCOPY_H
#define TCOPY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TCOPY_MAX_RANK 32
#define TCOPY_DEVICE_NAME_SIZE 48
#define TCOPY_IPC_HANDLE_SIZE 64
#define TCOPY_TOKEN_SIZE 64
#define TCOPY_SOCKET_SIZE 108
#define TCOPY_MAX_TAG_BYTES 1024
#define TCOPY_FOREVER (-1) /* as a time; other negative ones are refused */

/* Errors */

typedef enum tcopy_status {
	TCOPY_OK = 0,
	TCOPY_ERROR_INVALID_ARGUMENT = 1, /* a damaged file too */
	TCOPY_ERROR_NOT_FOUND = 2,
	TCOPY_ERROR_OUT_OF_MEMORY = 3,
	TCOPY_ERROR_PERMISSION_DENIED = 4,
	TCOPY_ERROR_TIMEOUT = 5,
	TCOPY_ERROR_CONFLICT = 6,
	TCOPY_ERROR_UNSUPPORTED = 7,
	TCOPY_ERROR_DEVICE = 8,       /* the GPU or its driver failed */
	TCOPY_ERROR_DISCONNECTED = 9, /* there is no daemon, or it went away */
	TCOPY_ERROR_LIMIT = 10,       /* on anything but memory: descriptors, for one */
	TCOPY_ERROR_SYSTEM = 11,      /* a system call failed */
	TCOPY_ERROR_CANCELLED = 12,   /* by the caller's tcopy_progress or interrupt */
	TCOPY_STATUS_MAX = 0x7fffffff /* no value: here and below, it leaves room for more */
} tcopy_status;

/* This thread's last failure: one line of UTF-8, safe to print. Valid until its next failure. */
const char *tcopy_last_error(void);

/* The library's version, such as "0.2.0". */
const char *tcopy_version(void);

/*
 * A long call makes this one about every 100 ms, on the caller's thread, and is cancelled if it
 * returns false. A wait has no bytes to count.
 */
typedef bool tcopy_progress(void *context, uint64_t done_bytes, uint64_t total_bytes);

typedef struct tcopy_interrupt {
	tcopy_progress *progress; /* NULL for none */
	void *context;
} tcopy_interrupt;

/*
 * From now on, any call of this thread that waits, for a daemon or for a stream, can be cancelled
 * by that function: on Ctrl-C, say. Returns the one before. A cancelled call leaks nothing, and an
 * attach can be tried again. But any other request that has been sent may still take effect: whole
 * or, if it is a batch with arrays, in part.
 */
tcopy_interrupt tcopy_set_interrupt(tcopy_interrupt interrupt);

/* Dtypes, under PyTorch's names */

typedef enum tcopy_dtype {
	TCOPY_SAME_DTYPE = 0, /* in options: leave it as it is */
	TCOPY_BOOL = 1,
	TCOPY_UINT8 = 2,
	TCOPY_UINT16 = 3,
	TCOPY_UINT32 = 4,
	TCOPY_UINT64 = 5,
	TCOPY_INT8 = 6,
	TCOPY_INT16 = 7,
	TCOPY_INT32 = 8,
	TCOPY_INT64 = 9,
	TCOPY_FLOAT16 = 10,
	TCOPY_BFLOAT16 = 11,
	TCOPY_FLOAT32 = 12,
	TCOPY_FLOAT64 = 13,
	TCOPY_COMPLEX32 = 14,
	TCOPY_COMPLEX64 = 15,
	TCOPY_COMPLEX128 = 16,
	TCOPY_FLOAT8_E4M3FN = 17,
	TCOPY_FLOAT8_E5M2 = 18,
	TCOPY_FLOAT8_E4M3FNUZ = 19,
	TCOPY_FLOAT8_E5M2FNUZ = 20,
	TCOPY_FLOAT8_E8M0FNU = 21,
	TCOPY_QINT8 = 22,
	TCOPY_QUINT8 = 23,
	TCOPY_QINT32 = 24,
	TCOPY_BITS8 = 25,
	TCOPY_BITS16 = 26,
	TCOPY_BITS1X8 = 27,
	TCOPY_BITS2X4 = 28,
	TCOPY_BITS4X2 = 29,
	TCOPY_FLOAT4_E2M1FN_X2 = 30,
	TCOPY_DTYPE_MAX = 0x7fffffff
} tcopy_dtype;

/* NULL and 0 for a number that is no dtype. */
const char *tcopy_dtype_name(tcopy_dtype dtype);
size_t tcopy_dtype_size(tcopy_dtype dtype);

/* Takes any letter case, a "torch." in front, and short forms such as "bf16". */
tcopy_status tcopy_dtype_from_name(const char *name, tcopy_dtype *dtype);

/* Clients */

typedef struct tcopy_client tcopy_client;

typedef struct tcopy_connect_options {
	size_t size;
	/*
	 * The daemon's socket. By default $TCOPY_SOCKET, else $XDG_RUNTIME_DIR/tcopy.sock if a
	 * daemon listens there, else /run/tcopy/tcopy.sock.
	 */
	const char *socket;
	/* The most threads for one copy that runs in this process. */
	unsigned n_threads;
	/* Number the GPUs as the daemon does, which takes no driver. */
	bool daemon_ordinals;
	/*
	 * How long to wait for a daemon to appear and answer, before TCOPY_ERROR_TIMEOUT. 0 is one
	 * try, in which a daemon that is there or is being started gets a minute to answer.
	 */
	int64_t timeout_ms;
	/*
	 * If not 0, start a daemon when there is none: one, however many callers race. It outlives
	 * the caller, serves every GPU whatever $CUDA_VISIBLE_DEVICES says, and logs to SOCKET.log.
	 */
	uint64_t start;
	/* The tcopyd to start: by default the one on $PATH, else the one installed with this. */
	const char *program;
} tcopy_connect_options;

tcopy_status tcopy_connect(const tcopy_connect_options *options, tcopy_client **client);

/*
 * Ends the daemon and its supervisor, and with them every name, and returns once the socket is
 * free. It is for the daemon's own user, and root. Under systemd it fails, and says what to run.
 * The client must still be disconnected.
 */
tcopy_status tcopy_stop(tcopy_client *client);

/* Waits for all the client's asynchronous copies. Their results are their fences' to give. */
tcopy_status tcopy_drain(tcopy_client *client, int64_t timeout_ms);

/*
 * Waits for those, or cancels them if it is interrupted. Then it ends the client's locks and
 * ephemeral names, deletes its tensors and frees it. Mappings, bundles, fences and locks must still
 * be freed, and keep the connection open until the last is. Accepts NULL.
 */
void tcopy_disconnect(tcopy_client *client);

/*
 * Only ends its locks, its ephemeral names, its opens in pollers and its cache of mappings, for a
 * binding whose tensors outlast its close. The locks must still be freed, and guard nothing from
 * now on. Accepts NULL.
 */
void tcopy_leave(tcopy_client *client);

/* The path at which the client found its daemon. */
const char *tcopy_socket(const tcopy_client *client);

/* Any name of a device as "cpu" or "cuda:N". Fails, with its UUID, for a GPU that is hidden. */
tcopy_status tcopy_device_name(tcopy_client *client, const char *device,
                               char name[TCOPY_DEVICE_NAME_SIZE]);

/* Asks the driver where an address of this process is: on "cpu" or "cuda:N". */
tcopy_status tcopy_locate(const void *address, char name[TCOPY_DEVICE_NAME_SIZE]);

/* What `tcopyctl --json` prints for status, devices, ls, clients and channels, less the rates. Pass
 * the text to free(). */
tcopy_status tcopy_report_status(tcopy_client *client, char **json);
tcopy_status tcopy_report_devices(tcopy_client *client, char **json);
tcopy_status tcopy_report_names(tcopy_client *client, char **json);
tcopy_status tcopy_report_clients(tcopy_client *client, char **json);
tcopy_status tcopy_report_channels(tcopy_client *client, char **json);
/* The same for metrics, in Prometheus's text format. */
tcopy_status tcopy_report_metrics(tcopy_client *client, char **text);

/*
 * Runs one check of `tcopyctl doctor`, on a connection of its own, and gives {"name", "result",
 * "detail", "further"}. A check that fails is a success of this call. "further" names the checks
 * that this one leads to: "daemon-cuda-driver" lists the GPUs' round trips. A broken driver can
 * hang or crash the caller, so doctor makes each call in a new process. The check "backends" loads
 * no driver, and adds "backends": the kinds of GPU, each with its "name", and a "driver_advice"
 * and a "sharing_advice" for its checks that hang or crash. Pass the text to free().
 */
tcopy_status tcopy_report_check(const tcopy_connect_options *options, const char *name,
                                char **json);

/* Tensors */

/*
 * One client's handle on a tensor, passed by value. Ids never repeat, so one that was deleted or is
 * another client's gets TCOPY_ERROR_NOT_FOUND. No tensor has the id 0.
 */
typedef struct tcopy_tensor {
	uint64_t id;
} tcopy_tensor;

/* How memory reaches other processes. */
typedef enum tcopy_sharing {
	TCOPY_SHARING_AUTO = 0,  /* as the daemon chooses */
	TCOPY_SHARING_MEMFD = 1, /* the host's only way */
	TCOPY_SHARING_VMM = 2,   /* a CUDA descriptor */
	TCOPY_SHARING_IPC = 3,   /* a cudaIpcMemHandle_t, on a segment of its own */
	TCOPY_SHARING_MAX = 0x7fffffff
} tcopy_sharing;

typedef struct tcopy_create_options {
	size_t size;
	const char *device; /* by default "cpu" */
	unsigned mode;      /* as a file's; by default 0600 */
	tcopy_sharing sharing;
	const int64_t *strides; /* in elements, never negative; by default row-major */
	bool uninitialised;     /* skip zeroing: it may hold this user's old data */
	bool pinned;            /* host memory that the daemon's GPUs reach directly */
} tcopy_create_options;

/* Makes a storage and a writable tensor on it, filled with zeros. */
tcopy_status tcopy_create(tcopy_client *client, tcopy_dtype dtype, int rank, const int64_t *shape,
                          const tcopy_create_options *options, tcopy_tensor *tensor);

typedef struct tcopy_reinterpret_options {
	size_t size;
	const int64_t *strides; /* by default row-major */
	int64_t offset;         /* in the new elements, past the base's first */
	tcopy_dtype dtype;      /* the same bytes, read as this */
	/* Lazy flags, on top of the base's. Copies apply them; mappings do not. */
	bool conjugate, negate;
} tcopy_reinterpret_options;

/* Makes another tensor on @base's storage, anywhere inside it. It is writable if @base is. */
tcopy_status tcopy_reinterpret(tcopy_client *client, tcopy_tensor base, int rank,
                               const int64_t *shape, const tcopy_reinterpret_options *options,
                               tcopy_tensor *view);

/*
 * The view that Python writes as start:stop:step along one dimension. Negative bounds and
 * dimensions count from the end, bounds are cut to the size, and @step is positive.
 */
tcopy_status tcopy_slice(tcopy_client *client, tcopy_tensor base, int dimension, int64_t start,
                         int64_t stop, int64_t step, tcopy_tensor *view);

/*
 * Drops the handle, without waiting: the daemon learns of it before this client's next request, or
 * within 100 ms. The storage goes with its last handle, mapping, name and running copy.
 */
tcopy_status tcopy_delete(tcopy_client *client, tcopy_tensor tensor);

/*
 * Makes the handle outlast one more tcopy_delete(), or the closing of its bundle. Asks nothing of
 * the daemon.
 */
tcopy_status tcopy_retain(tcopy_client *client, tcopy_tensor tensor);

/* Deletes every tensor of this client, those of its bundles too, and waits for the daemon. */
tcopy_status tcopy_delete_all(tcopy_client *client);

typedef struct tcopy_tensor_info {
	size_t size;
	tcopy_dtype dtype;
	int rank;
	int64_t shape[TCOPY_MAX_RANK];
	int64_t strides[TCOPY_MAX_RANK];     /* in elements */
	int64_t offset;                      /* in elements, from the start of the storage */
	char device[TCOPY_DEVICE_NAME_SIZE]; /* "cpu" or "GPU-<uuid>" */
	uint64_t storage_id;                 /* the same in every process */
	uint64_t storage_bytes;
	uint32_t owner, group, mode;
	tcopy_sharing sharing;
	bool writable;
	bool conjugate, negate;
	bool pinned;
	bool borrowed; /* its memory is a process's own: see tcopy_adopt() */
} tcopy_tensor_info;

/* Set @info's size first: it becomes the size that was filled. Asks nothing of the daemon. */
tcopy_status tcopy_describe(tcopy_client *client, tcopy_tensor tensor, tcopy_tensor_info *info);

/* How many handles, bundle entries and running copies, in all processes, hold its storage. */
tcopy_status tcopy_refcount(tcopy_client *client, tcopy_tensor tensor, uint64_t *refcount);

/* Mapping */

typedef struct tcopy_mapping tcopy_mapping;

/*
 * Maps the tensor's memory into this process, with no copy; on a GPU, into the primary context. The
 * mapping keeps the memory, even past tcopy_delete() and tcopy_disconnect(). A read-only tensor is
 * mapped read-only, except by TCOPY_SHARING_IPC, which has no such thing.
 */
tcopy_status tcopy_map(tcopy_client *client, tcopy_tensor tensor, tcopy_mapping **mapping);

/*
 * Maps several tensors, all or none, for a library that has no read-only arrays. A read-only host
 * tensor is mapped copy-on-write: a write changes its page for the mappings of this call alone, and
 * that page no longer follows the tensor. The others are mapped as by tcopy_map().
 */
tcopy_status tcopy_map_copy_on_write(tcopy_client *client, const tcopy_tensor *tensors,
                                     size_t n_tensors, tcopy_mapping **mappings);

/* The first element: a host or a device pointer. NULL if the tensor has no elements. */
void *tcopy_mapping_data(const tcopy_mapping *mapping);

/*
 * Never waits, and makes no CUDA call, so it is safe while a graph is captured. Accepts NULL.
 *
 * Kernels may still be using a GPU mapping, so that is parked, and keeps its memory. This process's
 * next call that copies, disconnects or asks a daemon anything first waits for the work queued on
 * that GPU, and then releases what is parked. Mapping and taking views do not.
 */
void tcopy_unmap(tcopy_mapping *mapping);

/* Does that now. What cannot be waited for stays parked, and the error says why. */
tcopy_status tcopy_unpark(void);

/*
 * Whether this thread's other calls leave mappings parked. CUDA lets nobody wait for a GPU while a
 * graph is captured on it, so set this for calls that may come then: those of a finaliser or of a
 * background thread. Returns the setting before.
 */
bool tcopy_keep_parked(bool keep);

/*
 * For a program without libtcopy: the first element is @byte_offset past the address that
 * cudaIpcOpenMemHandle() gives for @handle. Needs TCOPY_SHARING_IPC. Keep the tensor until that
 * program has closed the handle.
 */
tcopy_status tcopy_ipc_handle(tcopy_client *client, tcopy_tensor tensor,
                              unsigned char handle[TCOPY_IPC_HANDLE_SIZE], uint64_t *byte_offset);

/* Copies */

/* An array in the caller's own memory. */
typedef struct tcopy_array {
	size_t size; /* of this struct, not of the data */
	void *data;  /* the first element; on the host, at any alignment */
	tcopy_dtype dtype;
	int rank;
	const int64_t *shape;
	const int64_t *strides; /* in elements, negative ones too; by default row-major */
	const char *device;     /* by default "cpu"; the driver is asked whether that is so */
	bool conjugate, negate; /* its values are the stored ones, so changed */
} tcopy_array;

/* The default streams, as in CUDA. NULL is no stream. */
#define TCOPY_STREAM_LEGACY ((void *)1)
#define TCOPY_STREAM_PER_THREAD ((void *)2)

/* Sleeps until the work so far in @stream is done. @device says whose default stream is meant. */
tcopy_status tcopy_stream_wait(tcopy_client *client, const char *device, void *stream);

typedef struct tcopy_copy_options {
	size_t size;
	bool reshape; /* copy in row-major order between any shapes of equal element count */
	/*
	 * A cudaStream_t whose work so far must finish first. By default it is the legacy default
	 * stream of each GPU on which the caller has an array, or has one of the tensors mapped.
	 */
	void *stream;
} tcopy_copy_options;

/*
 * The source broadcasts to the destination's shape and is converted to its dtype. If they overlap,
 * it is as if the source were read first. On success every process sees the result. A copy that is
 * refused has written nothing. A client's copies, publishes, shares and saves that touch the
 * same storage take effect in the order of their calls. A copy may run in this process, whose death
 * can then leave the destination partly written.
 */
tcopy_status tcopy_copy(tcopy_client *client, tcopy_tensor destination, tcopy_tensor source,
                        const tcopy_copy_options *options);
tcopy_status tcopy_write(tcopy_client *client, tcopy_tensor destination, const tcopy_array *source,
                         const tcopy_copy_options *options);
tcopy_status tcopy_read(tcopy_client *client, const tcopy_array *destination, tcopy_tensor source,
                        const tcopy_copy_options *options);

/* A tensor or an array: set one. */
typedef struct tcopy_operand {
	tcopy_tensor tensor;
	const tcopy_array *array;
} tcopy_operand;

/* At least one of the two is a tensor. */
typedef struct tcopy_pair {
	tcopy_operand destination;
	tcopy_operand source;
} tcopy_pair;

/*
 * Checks every pair, and then copies them, in order. An error says which of several pairs, counting
 * from 0. All the memory that they need is got before the first is written.
 */
tcopy_status tcopy_copy_many(tcopy_client *client, const tcopy_pair *pairs, size_t n_pairs,
                             const tcopy_copy_options *options);

typedef struct tcopy_fence tcopy_fence;

/*
 * As tcopy_copy_many(), but returns once the pairs are checked. The tensors may be deleted at once.
 * The arrays' memory must stay, untouched, until the fence is done; their descriptions need not.
 */
tcopy_status tcopy_copy_async(tcopy_client *client, const tcopy_pair *pairs, size_t n_pairs,
                              const tcopy_copy_options *options, tcopy_fence **fence);

/*
 * Gives the result of the fence's work, as often as it is asked, or TCOPY_ERROR_TIMEOUT if that is
 * not done within @timeout_ms. 0 polls.
 */
tcopy_status tcopy_fence_wait(tcopy_fence *fence, int64_t timeout_ms);

/* Neither waits for the work nor stops it. Accepts NULL. */
void tcopy_fence_free(tcopy_fence *fence);

/* Putting and adopting */

typedef enum tcopy_copying {
	TCOPY_COPY_IF_NEEDED = 0, /* share a tensor that already is what the options ask for */
	TCOPY_COPY_ALWAYS = 1,
	TCOPY_COPY_NEVER = 2,  /* needing a copy is an error */
	TCOPY_COPY_ARRAYS = 3, /* share only the user's own tensors, and no array in a mapping */
	TCOPY_COPYING_MAX = 0x7fffffff
} tcopy_copying;

typedef struct tcopy_put_options {
	size_t size;
	const char *device; /* by default each input's own */
	unsigned mode;      /* these three as in tcopy_create_options */
	tcopy_sharing sharing;
	bool pinned;
	tcopy_dtype dtype;
	bool floating_only; /* the inputs are a model: cast them as tcopy_load() would */
	tcopy_copying copying;
	void *stream;            /* as in tcopy_copy_options */
	const char *const *keys; /* one for each input, or NULL */
	const char *const *keep; /* as in tcopy_load_options; patterns need keys */
	size_t n_keep;
	/* If not 0, a dense input's copy has its strides: channels_last, say, or a transpose. */
	uint64_t keep_strides;
} tcopy_put_options;

/*
 * Gives a new handle for each input, with its values. The copies are row-major by default, and are
 * allocated and filled together. After a failure nothing is left of them. Inputs that are the very
 * same elements stay tied: they are copied once, onto one storage. An array that lies in one of
 * this process's mappings, and has not been privately written, counts as a view of that tensor.
 */
tcopy_status tcopy_put(tcopy_client *client, const tcopy_operand *inputs, size_t n_inputs,
                       const tcopy_put_options *options, tcopy_tensor *tensors);

typedef struct tcopy_adopt_options {
	size_t size;
	unsigned mode; /* by default 0600 */
	void *stream;  /* as in tcopy_copy_options */
} tcopy_adopt_options;

/*
 * Makes a tensor of the caller's own cudaMalloc memory, in place; its strides are not negative.
 * tcopy never frees that memory, and the caller must not until @returned is done: that is, once
 * every process, this one too, has let go of the tensor and its views. Whoever may open it can
 * reach the whole allocation. If this client's connection closes first, requests on it fail from
 * then on. TCOPY_ERROR_CANCELLED sets @returned too, to NULL if the daemon was not asked yet.
 */
tcopy_status tcopy_adopt(tcopy_client *client, const tcopy_array *array,
                         const tcopy_adopt_options *options, tcopy_tensor *tensor,
                         tcopy_fence **returned);

/* Names and bundles */

/* The key under which a lone tensor is published. */
#define TCOPY_LONE_KEY "tensor"

/* Names and keys are up to 1,024 bytes of UTF-8. A name has no ':' or control character. */
typedef struct tcopy_entry {
	const char *key;
	tcopy_tensor tensor;
} tcopy_entry;

typedef struct tcopy_metadatum {
	const char *key;
	const char *value;
} tcopy_metadatum;

/*
 * What becomes of a version that nobody holds when a request does not fit. The longest idle goes
 * first, and tcopy_open() brings it back.
 */
typedef enum tcopy_eviction {
	TCOPY_EVICT_NEVER = 0,
	TCOPY_EVICT_SPILL =
		1, /* it moves from a GPU to the host, and on to the daemon's --state-dir */
	/* It moves to the host, or else is deleted. An update or a writable open makes it spill. */
	TCOPY_EVICT_CACHE = 2,
	TCOPY_EVICTION_MAX = 0x7fffffff
} tcopy_eviction;

typedef struct tcopy_publish_options {
	size_t size;
	const tcopy_metadatum *metadata;
	size_t n_metadata;
	/* Fail with TCOPY_ERROR_CONFLICT unless the name has this version, or for 0, is absent. */
	const uint64_t *if_version;
	bool ephemeral;      /* the name goes when this client does, unless it is published again */
	uint64_t never_copy; /* if it is not 0, other users' tensors are shared too */
	uint64_t evict;      /* a tcopy_eviction */
	/*
	 * If not 0, the call returns once the version is in the daemon's --state-dir for good, and
	 * the name is there after a reboot. What is written in place gets there at the next update
	 * or eviction, or when the daemon stops.
	 */
	uint64_t persistent;
} tcopy_publish_options;

/*
 * Points @name at a bundle of these tensors, in one step, and raises its version. The name keeps
 * them after this client has gone. Versions never go back: a new name starts above every deleted
 * one. A tensor that another user owns is copied, with the mode 0600. @version may be NULL.
 */
tcopy_status tcopy_publish(tcopy_client *client, const char *name, const tcopy_entry *entries,
                           size_t n_entries, const tcopy_publish_options *options,
                           uint64_t *version);
tcopy_status tcopy_unpublish(tcopy_client *client, const char *name);

typedef struct tcopy_change {
	const char *key;
	tcopy_operand input;
} tcopy_change;

typedef struct tcopy_update_options {
	size_t size;
	const char *const *remove; /* keys that the name has, and that are not among the changes */
	size_t n_remove;
	const tcopy_metadatum *metadata; /* merged into the name's */
	size_t n_metadata;
	/*
	 * What is set here overrides what a key would take from the name, and the keys that keep
	 * matches have their inputs' dtypes. Its keys are ignored, it is always floating_only, and
	 * its copying is TCOPY_COPY_ARRAYS by default.
	 */
	const tcopy_put_options *put;
	const uint64_t *if_version; /* as in tcopy_publish_options */
} tcopy_update_options;

/*
 * Publishes a version of the caller's own @name in which these keys are replaced, or added at the
 * end. Its other tensors are shared with the version before, its policies stay, and an ephemeral
 * name stays with its client. It is one step: of updates that race, each builds on the one before.
 * @version may be NULL.
 *
 * Arrays are copied. A replaced key keeps its device and mode, its dense strides if the shape is
 * the same, and its dtype if the old and the new are both floats of 16 bits or more. A new key goes
 * where the name's largest storage is. Keys that were the very same elements as a replaced one are
 * replaced with it, unless they are changed or removed too. A name that opened writable still does.
 */
tcopy_status tcopy_update(tcopy_client *client, const char *name, const tcopy_change *changes,
                          size_t n_changes, const tcopy_update_options *options, uint64_t *version);

typedef struct tcopy_bundle tcopy_bundle;

typedef struct tcopy_open_options {
	size_t size;
	bool writable;
	uint64_t newer_than; /* take only a later version */
	int64_t timeout_ms;  /* how long to wait for one; by default not at all */
	tcopy_progress *progress;
	void *context;
} tcopy_open_options;

/*
 * Takes @name's current bundle, as quickly whatever its size. It stays whole, whatever is published
 * later. When the time is up, an absent name is TCOPY_ERROR_NOT_FOUND, and one that is not newer
 * TCOPY_ERROR_TIMEOUT. Opening it writable gives only writable tensors, or
 * TCOPY_ERROR_PERMISSION_DENIED.
 *
 * A version that has been evicted is first brought back, and the progress counts its bytes. A
 * time-out other than 0 limits that wait too, and the move goes on without the caller.
 */
tcopy_status tcopy_open(tcopy_client *client, const char *name, const tcopy_open_options *options,
                        tcopy_bundle **bundle);

/* Starts to bring an evicted name back, and does not wait. A failure is in the daemon's log. */
tcopy_status tcopy_prefetch(tcopy_client *client, const char *name);

typedef struct tcopy_evict_options {
	size_t size;
	const char *to; /* "disk", the default, or "cpu" */
	tcopy_progress *progress;
	void *context;
} tcopy_evict_options;

/*
 * Moves the caller's own @name down to that tier, whatever its policy, unless it is there or below.
 * While anybody holds some of its memory, that is TCOPY_ERROR_CONFLICT.
 */
tcopy_status tcopy_evict(tcopy_client *client, const char *name,
                         const tcopy_evict_options *options);

typedef struct tcopy_bundle_options {
	size_t size;
	const tcopy_metadatum *metadata;
	size_t n_metadata;
} tcopy_bundle_options;

/* Makes a bundle with no name and the version 0, for sharing. It has handles of its own. */
tcopy_status tcopy_bundle_create(tcopy_client *client, const tcopy_entry *entries, size_t n_entries,
                                 const tcopy_bundle_options *options, tcopy_bundle **bundle);

/* Deletes the bundle's tensors and frees it. Views and mappings of them stay. Accepts NULL. */
void tcopy_bundle_close(tcopy_bundle *bundle);

/* What these return belongs to the bundle, and is in the publisher's order. */
const char *tcopy_bundle_name(const tcopy_bundle *bundle); /* NULL if it has none */
uint64_t tcopy_bundle_version(const tcopy_bundle *bundle);
const tcopy_metadatum *tcopy_bundle_metadata(const tcopy_bundle *bundle, size_t *n_metadata);
/*
 * The first call makes a handle for each tensor. Without memory for those, it returns NULL,
 * whatever the count.
 */
const tcopy_entry *tcopy_bundle_entries(const tcopy_bundle *bundle, size_t *n_entries);

/*
 * The user who owns the name that it was opened under, and whether that is the client's own user,
 * both as the daemon sees them. Returns false if it has no name. Either output may be NULL.
 */
bool tcopy_bundle_owner(const tcopy_bundle *bundle, uint32_t *uid, bool *is_own);

/* A bundle's keys alone. They hold none of its tensors, and stay valid until tcopy_keys_free(). */
typedef struct tcopy_keys tcopy_keys;

tcopy_keys *tcopy_bundle_keys(const tcopy_bundle *bundle);
size_t tcopy_keys_count(const tcopy_keys *keys);
const char *tcopy_keys_at(const tcopy_keys *keys, size_t index); /* NULL past the last */
bool tcopy_keys_contain(const tcopy_keys *keys, const char *key);
void tcopy_keys_free(tcopy_keys *keys);

/*
 * A NULL @key asks for the bundle's only tensor. The handle is the bundle's: delete it only after
 * tcopy_retain().
 */
tcopy_status tcopy_bundle_find(const tcopy_bundle *bundle, const char *key, tcopy_tensor *tensor);

/* Whether its name still points at it. One with no name is always current. */
tcopy_status tcopy_bundle_is_current(const tcopy_bundle *bundle, bool *current);

/* Waiting in an event loop */

/*
 * Many waits, for fences and for names, of any clients, behind one descriptor. It has no
 * thread, and none of its calls waits for a daemon. A forked child can only free its parent's.
 */
typedef struct tcopy_poller tcopy_poller;

tcopy_status tcopy_poller_create(tcopy_poller **poller);

/* Calls off its waits, and closes its descriptor. Accepts NULL. */
void tcopy_poller_free(tcopy_poller *poller);

/*
 * For poll() or epoll; never read or close it. It stays the same through restarts. Whenever it is
 * readable, call tcopy_poller_next() until that has no event, which may be at once.
 */
int tcopy_poller_fd(const tcopy_poller *poller);

/*
 * These start a wait, which ends with one event. Its @tag is the caller's to choose, and may be no
 * other current wait's. The fence may be freed at once.
 */
tcopy_status tcopy_poller_add_fence(tcopy_poller *poller, tcopy_fence *fence, uint64_t tag);

/*
 * As tcopy_open(), with no progress. If the client disconnects or leaves, it ends with
 * TCOPY_ERROR_DISCONNECTED. To follow a name, add another with newer_than after each event. Like
 * any request, it first releases parked mappings, and so may wait for a GPU.
 */
tcopy_status tcopy_poller_add_open(tcopy_poller *poller, tcopy_client *client, const char *name,
                                   const tcopy_open_options *options, uint64_t tag);

/* Ends a wait with no event, and gives back what it has got. An unknown tag is nothing to do. */
void tcopy_poller_cancel(tcopy_poller *poller, uint64_t tag);

typedef enum tcopy_event_kind {
	TCOPY_EVENT_NONE = 0,
	TCOPY_EVENT_FENCE = 1,
	TCOPY_EVENT_OPEN = 2,
	TCOPY_EVENT_KIND_MAX = 0x7fffffff
} tcopy_event_kind;

typedef struct tcopy_event {
	tcopy_event_kind kind;
	tcopy_status
		status; /* of the work or the open; if it failed, tcopy_last_error() says why */
	uint64_t tag;
	tcopy_bundle *bundle; /* of an open that succeeded: the caller's to close */
} tcopy_event;

/* Moves the waits on, and gives the end of one, or TCOPY_EVENT_NONE. */
tcopy_status tcopy_poller_next(tcopy_poller *poller, tcopy_event *event);

/* Locks */

typedef struct tcopy_lock tcopy_lock;

typedef struct tcopy_lock_options {
	size_t size;
	int64_t timeout_ms; /* how long to wait for it; by default not at all */
	tcopy_progress *progress;
	void *context;
} tcopy_lock_options;

/*
 * Takes the advisory lock on @name, which need not be published, or fails with
 * TCOPY_ERROR_TIMEOUT. It has one holder at a time, even within a client, and passes to those who
 * wait in the order of their calls. A holder's death releases it.
 */
tcopy_status tcopy_lock_acquire(tcopy_client *client, const char *name,
                                const tcopy_lock_options *options, tcopy_lock **lock);

/*
 * Waits for the copies that the client has started under the lock, and then releases and frees it,
 * whatever the result. A lock ends with its daemon. This then fails with TCOPY_ERROR_CONFLICT, and
 * until then so does the client's every change to that name.
 */
tcopy_status tcopy_unlock(tcopy_lock *lock);

/* The same, as a destructor that has nobody to tell. Both accept NULL. */
void tcopy_lock_release(tcopy_lock *lock);

/* Tokens */

typedef struct tcopy_share_options {
	size_t size;
	int64_t ttl_ms;         /* by default 10 minutes */
	bool read_only;         /* even if the handle is writable */
	uint64_t ttl_from_exit; /* if not 0, it starts at this process's end or the first attach */
} tcopy_share_options;

/*
 * Makes an unguessable string with which any number of processes can attach, until it is revoked
 * or expires. It keeps its tensor or bundle alive until the first does, even if this process dies,
 * and from then on works as long as something else holds that. It starts with "tensor-" or
 * "bundle-".
 */
tcopy_status tcopy_share(tcopy_client *client, tcopy_tensor tensor,
                         const tcopy_share_options *options, char token[TCOPY_TOKEN_SIZE]);
tcopy_status tcopy_bundle_share(const tcopy_bundle *bundle, const tcopy_share_options *options,
                                char token[TCOPY_TOKEN_SIZE]);

/*
 * The same for an array that lies in one of this process's mappings. It gives that daemon's socket
 * too. It is TCOPY_ERROR_NOT_FOUND if the array is in no mapping, and TCOPY_ERROR_CONFLICT if it
 * may differ from its tensor: it was privately written, is from before a restart, or is in a
 * channel's slots.
 */
tcopy_status tcopy_share_array(const tcopy_array *array, const tcopy_share_options *options,
                               char token[TCOPY_TOKEN_SIZE], char socket[TCOPY_SOCKET_SIZE]);

/* What these give is writable if both the token and the memory's mode allow it. */
tcopy_status tcopy_attach(tcopy_client *client, const char *token, tcopy_tensor *tensor);
tcopy_status tcopy_bundle_attach(tcopy_client *client, const char *token, tcopy_bundle **bundle);

/* For the user who made it, and root. Those who have attached keep what they have. */
tcopy_status tcopy_revoke(tcopy_client *client, const char *token);

/*
 * Ends this user's tokens that nobody has attached yet: those that the process @pid made, or with
 * 0, those whose makers have disconnected, or with ttl_from_exit, have exited. Root ends every
 * user's. @n_tokens may be NULL.
 */
tcopy_status tcopy_revoke_all(tcopy_client *client, int64_t pid, uint64_t *n_tokens);

/*
 * Channels: streams of frames from one writer to any number of readers, up to 256, through a ring
 * of slots that all of them map. No frame needs the daemon. Their names are apart from bundles'.
 *
 * A writer, a reader and their frames outlast their client. A wait here that has lasted a second
 * asks the interrupt once a second, and at once when a signal comes to its thread.
 */

typedef struct tcopy_channel tcopy_channel; /* the writer's end */
typedef struct tcopy_reader tcopy_reader;
typedef struct tcopy_frame tcopy_frame;

typedef enum tcopy_on_full {
	TCOPY_BLOCK = 0,       /* wait for the slowest reader */
	TCOPY_DROP_OLDEST = 1, /* overwrite the oldest frame that nobody holds */
	TCOPY_ON_FULL_MAX = 0x7fffffff
} tcopy_on_full;

typedef struct tcopy_channel_options {
	size_t size;
	uint64_t slots;      /* by default 8; at most 4,096 */
	uint64_t slot_bytes; /* the most in one frame; by default 8 MiB */
	const char *device;  /* by default "cpu" */
	tcopy_on_full on_full;
	unsigned mode; /* who may read, as for a file; by default 0600 */
	/* If not 0, each process that has a GPU pins the host's slots, in its first GPU's context.
	 */
	uint64_t pinned;
} tcopy_channel_options;

/*
 * Makes a channel, which goes with its last user. If its readers are waiting because its writer
 * has died, this carries on the sequence, for the same user and options. A channel that has a
 * writer, or other options, is TCOPY_ERROR_CONFLICT.
 */
tcopy_status tcopy_channel_create(tcopy_client *client, const char *name,
                                  const tcopy_channel_options *options, tcopy_channel **channel);

/*
 * Ends the stream, once the frames that follow a GPU's stream are committed: readers get what is
 * left, and then TCOPY_ERROR_DISCONNECTED, as do this writer's calls, waiting ones too. The name is
 * free at once. It may be called again.
 */
tcopy_status tcopy_channel_close(tcopy_channel *channel);

/* The same for a writer that has failed. As after its death, the readers wait for another. */
tcopy_status tcopy_channel_abandon(tcopy_channel *channel);

/* Unless it is closed, this abandons it. Accepts NULL. */
void tcopy_channel_free(tcopy_channel *channel);

/* A row-major tensor in a frame. A frame is one with no key, or any number with keys. */
typedef struct tcopy_frame_tensor {
	const char *key;
	tcopy_dtype dtype;
	int rank;
	const int64_t *shape;
	void *data; /* on the channel's device; read-only for a reader. A write ignores it */
} tcopy_frame_tensor;

typedef struct tcopy_frame_options {
	size_t size;
	const void *tag; /* any bytes, up to TCOPY_MAX_TAG_BYTES */
	size_t n_tag_bytes;
	/* For a frame or an input on a GPU, in place of the legacy default stream. */
	void *stream;
} tcopy_frame_options;

/*
 * Takes a slot for a frame of these tensors, to be filled and then committed or released. It holds
 * what it last did. TCOPY_ERROR_TIMEOUT names the reader that is in the way.
 */
tcopy_status tcopy_channel_write(tcopy_channel *channel, const tcopy_frame_tensor *tensors,
                                 size_t n_tensors, const tcopy_frame_options *options,
                                 int64_t timeout_ms, tcopy_frame **frame);

typedef struct tcopy_frame_input {
	const char *key; /* as in tcopy_frame_tensor */
	tcopy_operand input;
} tcopy_frame_input;

/*
 * Writes a frame, copies the inputs into it, and commits it. The copy of an array on a GPU is only
 * queued in the stream, if the slots are on that GPU, or are pinned and the array is row-major.
 * Other inputs have been read on return. @sequence may be NULL.
 */
tcopy_status tcopy_channel_send(tcopy_channel *channel, const tcopy_frame_input *inputs,
                                size_t n_inputs, const tcopy_frame_options *options,
                                int64_t timeout_ms, uint64_t *sequence);

/* Waits until it has at least @n_wanted readers, and gives how many. @n_readers may be NULL. */
tcopy_status tcopy_channel_await_readers(tcopy_channel *channel, size_t n_wanted,
                                         int64_t timeout_ms, size_t *n_readers);

/*
 * For poll() or epoll; never read or close it. After one of the three calls above has timed out, it
 * is readable once that is worth another try. They share it, so try them all again when one ends.
 * -1 in a forked child.
 */
int tcopy_channel_fd(const tcopy_channel *channel);

typedef struct tcopy_subscribe_options {
	size_t size;
	int64_t timeout_ms; /* how long to wait for the channel; by default not at all */
} tcopy_subscribe_options;

/* The reader gets the frames that are committed from now on. */
tcopy_status tcopy_subscribe(tcopy_client *client, const char *name,
                             const tcopy_subscribe_options *options, tcopy_reader **reader);

/*
 * Gives the next frame, which does not change until it is released. It waits through the writer's
 * death. The end of the stream is TCOPY_ERROR_DISCONNECTED, as is the loss of both the writer and
 * the daemon for good, which tcopy_reader_has_ended() tells apart.
 */
tcopy_status tcopy_reader_receive(tcopy_reader *reader, int64_t timeout_ms, tcopy_frame **frame);

/*
 * For poll() or epoll; never read or close it. It is readable while a receive would not wait, and
 * now and then once more, so follow it with a time-out of 0.
 */
tcopy_status tcopy_reader_fd(tcopy_reader *reader, int *fd);

bool tcopy_reader_has_writer(tcopy_reader *reader);
/* Whether this reader is closed, or the writer has closed the channel, which may have frames left.
 */
bool tcopy_reader_has_ended(tcopy_reader *reader);

/*
 * The writer waits for it no more, and its receives, waiting ones too, fail with
 * TCOPY_ERROR_DISCONNECTED. Its frames stay held until they are released. The second also frees it.
 * Both accept NULL.
 */
void tcopy_reader_close(tcopy_reader *reader);
void tcopy_reader_free(tcopy_reader *reader);

typedef struct tcopy_channel_info {
	size_t size;
	uint64_t slots, slot_bytes;
	char device[TCOPY_DEVICE_NAME_SIZE]; /* "cpu" or "GPU-<uuid>" */
	tcopy_on_full on_full;
	unsigned mode;
	uint64_t n_frames; /* that have been committed */
	bool pinned;
	bool is_pinned_here; /* this process has a GPU, and so has pinned them */
} tcopy_channel_info;

/* As tcopy_describe(). */
tcopy_status tcopy_channel_describe(tcopy_channel *channel, tcopy_channel_info *info);
tcopy_status tcopy_reader_describe(tcopy_reader *reader, tcopy_channel_info *info);

/* What a frame is. It all belongs to the frame, and lasts until that is committed or released. */
typedef struct tcopy_frame_contents {
	/* It counts from 0. A writer's holds if its frames are committed in the order of writing.
	 */
	uint64_t sequence;
	uint64_t n_dropped; /* that this reader has missed just before it */
	const void *tag;
	size_t n_tag_bytes;
	const tcopy_frame_tensor *tensors;
	size_t n_tensors;
} tcopy_frame_contents;

const tcopy_frame_contents *tcopy_frame_describe(const tcopy_frame *frame);

/*
 * Gives a mapping for each of its tensors, for a binding whose arrays outlast the frame. A reader's
 * hold the slot until all are unmapped. A writer's keep the memory, but after the commit it is not
 * theirs. With @copy_on_write, a reader's on the host can be written, for these mappings alone.
 */
tcopy_status tcopy_frame_map(tcopy_frame *frame, bool copy_on_write, tcopy_mapping **mappings);

/*
 * Makes the frame follow one of the caller's streams, up to 8. Its commit, or its release, then
 * takes effect only after the work that the stream has at that call, and the call does not wait.
 * A frame on a GPU that follows none follows the legacy default stream. @device says whose default
 * stream is meant, and is by default the channel's. The stream must outlast the frame's mappings.
 */
tcopy_status tcopy_frame_follow(tcopy_frame *frame, const char *device, void *stream);

/* Shows a writer's frame to the readers. It is released even if this fails. @sequence may be NULL.
 */
tcopy_status tcopy_frame_commit(tcopy_frame *frame, uint64_t *sequence);

/* Gives a reader's frame back, or discards a writer's. It never waits. Accepts NULL. */
void tcopy_frame_release(tcopy_frame *frame);

/* Files */

typedef struct tcopy_load_options {
	size_t size;
	const char *device; /* these three as in tcopy_create_options */
	unsigned mode;
	tcopy_sharing sharing;
	tcopy_dtype dtype;          /* for the floating tensors only, and never an integer */
	const uint64_t *if_version; /* as in tcopy_publish_options */
	tcopy_progress *progress;
	void *context;
	/*
	 * Glob patterns of the keys that the dtype leaves alone, with those tied to them. Each must
	 * match a key. A quantised model is cast only if this is not NULL, even with no patterns.
	 */
	const char *const *keep;
	size_t n_keep;
	const char *variant; /* of a folder's weights: "fp16" for model.fp16.safetensors */
	/*
	 * If not 0, load only if the name is absent: of many callers one loads, and the others
	 * wait. A name that exists must be this user's, and its first or its current version must
	 * have come from the same unchanged files, dtype, keep, variant and device. Otherwise it is
	 * TCOPY_ERROR_CONFLICT. The caller may hold the name's lock. It excludes if_version.
	 */
	uint64_t once;
	bool *loaded; /* if not NULL, receives whether this call was the one that loaded */
	/*
	 * If not 0, the file's tensors and metadata are changes to the name, as in tcopy_update(),
	 * and these keys are removed from it. It excludes once.
	 */
	uint64_t update;
	const char *const *remove;
	size_t n_remove;
	/*
	 * These two as in tcopy_publish_options. They exclude update, and once leaves a name that
	 * exists as it is, unless it should be persistent and is not: that is TCOPY_ERROR_CONFLICT.
	 */
	uint64_t evict;
	uint64_t persistent;
} tcopy_load_options;

/*
 * Reads a safetensors file, a Hugging Face folder or a .npy file, and publishes it as @name, whole
 * or not at all. @version may be NULL. A path that is a pipe is read as by tcopy_load_fd().
 */
tcopy_status tcopy_load(tcopy_client *client, const char *path, const char *name,
                        const tcopy_load_options *options, uint64_t *version);

/*
 * The same for the file that @fd gives from its position to its end: a pipe or a socket, say,
 * blocking or not. If that ends early, nothing is published. It excludes once and variant. @fd
 * stays the caller's, at no particular position.
 */
tcopy_status tcopy_load_fd(tcopy_client *client, int fd, const char *name,
                           const tcopy_load_options *options, uint64_t *version);

typedef struct tcopy_save_options {
	size_t size;
	const tcopy_metadatum *metadata;
	size_t n_metadata;
	tcopy_progress *progress;
	void *context;
} tcopy_save_options;

/*
 * Writes the tensors' values as a .safetensors file, or one tensor's as a .npy file, which replaces
 * @path once it is complete. A path that is a pipe is written in place, by default as safetensors.
 */
tcopy_status tcopy_save(tcopy_client *client, const char *path, const tcopy_entry *entries,
                        size_t n_entries, const tcopy_save_options *options);

/*
 * Writes them as safetensors to @fd, blocking or not, which stays the caller's. A reader that has
 * gone is TCOPY_ERROR_SYSTEM, with no SIGPIPE. After a failure, some bytes may have been written.
 */
tcopy_status tcopy_save_fd(tcopy_client *client, int fd, const tcopy_entry *entries,
                           size_t n_entries, const tcopy_save_options *options);

/*
 * Transfers: a name's way to other machines, with only the bytes that each lacks. The library opens
 * no network socket. The caller carries what these calls give, by MPI or NCCL for example:
 *
 *       the source                  between them                each receiver
 *     offer, describe    --- the description ------------->    accept, describe
 *     digest             <-- the doubts, by maximum -------    digest
 *                        --- the digests ----------------->    prepare
 *     cut                <-- the marks, by maximum ------->    cut
 *     locate or stage    --- each piece ------------------>    locate or stage
 *                                                              publish
 *
 * A part is one storage. The doubts, the digests and the marks have an item for each part.
 * Receivers whose marks are 0 in the same places can combine them and share their pieces. The
 * source cuts and sends once for each such set. One thread uses a transfer at a time.
 */

typedef struct tcopy_transfer tcopy_transfer;

typedef struct tcopy_digest {
	uint64_t words[2];
} tcopy_digest;

/* Opens @name's current version, and holds it until the transfer is freed. */
tcopy_status tcopy_transfer_offer(tcopy_client *client, const char *name,
                                  tcopy_transfer **transfer);

typedef struct tcopy_accept_options {
	size_t size;
	const char *device; /* for every tensor; by default the host's stay on the host */
	const char *gpu;    /* for the others, then; by default "cuda" */
	uint64_t mode;      /* as in tcopy_create_options */
	uint64_t evict;     /* these two as in tcopy_publish_options */
	uint64_t persistent;
} tcopy_accept_options;

/* Checks a description as it would a file, and compares it with @name's version here, if any. */
tcopy_status tcopy_transfer_accept(tcopy_client *client, const char *name, const void *description,
                                   size_t n_bytes, const tcopy_accept_options *options,
                                   tcopy_transfer **transfer);

/* What it points to belongs to the transfer. */
typedef struct tcopy_transfer_info {
	size_t size;
	uint64_t version; /* at the source */
	size_t n_parts;
	char device[TCOPY_DEVICE_NAME_SIZE]; /* a GPU that it uses here, by its UUID, or "cpu" */
	const void *description;             /* at the source */
	size_t description_bytes;
	const uint8_t *doubts; /* at a receiver: 1 for each part that it may have already */
} tcopy_transfer_info;

/* Set @info's size first. */
tcopy_status tcopy_transfer_describe(const tcopy_transfer *transfer, tcopy_transfer_info *info);

/*
 * Reads every byte of the doubted parts. The source gets their digests. A receiver passes NULLs,
 * and keeps its own: it calls this only so as to do that while the source does.
 */
tcopy_status tcopy_transfer_digest(tcopy_transfer *transfer, const uint8_t *doubts,
                                   tcopy_digest *digests);

/* Gets the memory for all that differs from the source's @digests. Its other marks are 0. */
tcopy_status tcopy_transfer_prepare(tcopy_transfer *transfer, const tcopy_digest *digests,
                                    uint8_t *marks);

/*
 * Cuts the marked parts into pieces, alike on every machine. A receiver with none need not.
 * @max_piece_bytes counts as 8 MiB at least, and 1 GiB at most.
 */
tcopy_status tcopy_transfer_cut(tcopy_transfer *transfer, const uint8_t *marks,
                                size_t max_piece_bytes, size_t *n_pieces);

/*
 * Where to send a piece from, or to receive it into, on the @device that the transport uses. If
 * @data is NULL, it does not lie there in one run, and must be staged.
 */
tcopy_status tcopy_transfer_locate(tcopy_transfer *transfer, size_t piece, const char *device,
                                   void **data, size_t *n_bytes);

/* The source fills a @buffer on that device with the piece, and a receiver takes it from there. */
tcopy_status tcopy_transfer_stage(tcopy_transfer *transfer, size_t piece, const char *device,
                                  void *buffer);

/*
 * Optional, after prepare: does the part of publishing that grows with the number of tensors. This
 * call alone may run on a second thread, while the first cuts and moves the pieces.
 */
tcopy_status tcopy_transfer_assemble(tcopy_transfer *transfer);

/*
 * Once every piece has arrived. If the name is that very version of the source's already, it stays
 * as it is. @version, which is this machine's, may be NULL.
 */
tcopy_status tcopy_transfer_publish(tcopy_transfer *transfer, uint64_t *version);

/* At any step. What was not published is gone. Accepts NULL. */
void tcopy_transfer_free(tcopy_transfer *transfer);

#ifdef __cplusplus
}
#endif

#endif
