/*
 * The rig gives each test a daemon of its own and a client connected to it. After the test it
 * checks that no storage is left, and that the daemon exits cleanly.
 *
 * $RIG chooses where tensors go: "host"; a CUDA GPU shared by "ipc" or by "vmm", whose driver is
 * whichever libcuda.so.1 the loader finds; or a GPU of the backend "mock", which only the programs
 * in tests/service/mock/ have.
 */
#pragma once

#include <jansson.h>
#include <sys/types.h>
#include <tcopy.h>
#include <unistd.h>

#include "src/base/util.h"
#include "tests/support/runner.h"

struct rig {
	char folder[64];        /* holds the socket, and the test's empty working folder */
	char socket[96];        /* also in $TCOPY_SOCKET */
	const char *program;    /* that the next restart runs: "tcopyd" */
	bool has_default_limit; /* the next daemon; else its host memory is limited to 6 GiB */
	bool shows_cuda;        /* to the next daemon, where $RIG would hide it */
	pid_t daemon;
	tcopy_client *client;
	bool on_gpu;
	char device[TCOPY_DEVICE_NAME_SIZE];     /* "cpu", or the UUID of the daemon's GPU 0 */
	char second_gpu[TCOPY_DEVICE_NAME_SIZE]; /* the UUID of its GPU 1, or empty */
	const char *device_name;                 /* "cpu", "cuda:0" or "mock:0" */
};

extern struct rig rig;

/* Tests that run only in the host's configuration, on any GPU, on CUDA or on its stand-in. */
#define HOST_TEST(name) TEST_LOOP(name, !rig_has_gpu())
#define GPU_TEST(name) TEST_LOOP(name, rig_has_gpu())
#define CUDA_TEST(name) TEST_LOOP(name, rig_has_cuda())
#define STANDIN_TEST(name) TEST_LOOP(name, rig_has_standin())
/* Only root can become other users. */
#define ROOT_TEST(name)                   \
	static void name##_as_root(void); \
	HOST_TEST(name)                   \
	{                                 \
		rig_need_root();          \
		name##_as_root();         \
	}                                 \
	static void name##_as_root(void)
bool rig_has_gpu(void);
bool rig_has_cuda(void);
bool rig_has_mock(void);
bool rig_has_standin(void);
bool rig_shares_by_ipc(void);

/* These skip the test on a machine that cannot run it. */
void rig_need_root(void);
void rig_need_pidfd(void);

/* Bit 0 of a route puts the source on the device under test, and bit 1 the destination. */
#define N_ROUTES (rig_has_gpu() ? 4 : 1)
#define SOURCE_DEVICE(route) ((route)&1 ? rig.device : "cpu")
#define DESTINATION_DEVICE(route) ((route)&2 ? rig.device : "cpu")

#define ck_assert_ok(call) ck_assert_msg((call) == TCOPY_OK, "%s: %s", #call, tcopy_last_error())
#define ck_assert_refused(call, status, part) \
	rig_check_refusal(call, status, part, __FILE__, __LINE__)
void rig_check_refusal(tcopy_status status, tcopy_status expected, const char *part,
                       const char *file, int line);

/* Polls until @condition holds, and fails the test after 20 s. */
#define ck_assert_soon(condition)                                            \
	do {                                                                 \
		for (int64_t start_ms = now_ms(); !(condition);)             \
			rig_pause(start_ms, #condition, __FILE__, __LINE__); \
	} while (0)
void rig_pause(int64_t start_ms, const char *condition, const char *file, int line);

/* A rank and a shape as two arguments, and a list of strides. */
#define LIST(...) ((const int64_t[]){ __VA_ARGS__ })
#define SHAPE(...) (int)(sizeof(LIST(__VA_ARGS__)) / sizeof(int64_t)), LIST(__VA_ARGS__)
#define ARGUMENTS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The daemon */

/*
 * Replaces the daemon and the client. @arguments, which may be NULL, are added to tcopyd's, and
 * win: --supervise does, over the rig's --no-supervise.
 */
void rig_restart(const char *const *arguments);
/* Sends SIGKILL. Restart the daemon before the test ends. */
void rig_kill_daemon(void);
/* Under --supervise: kills the serving process, and returns once it is gone. */
void rig_crash(void);
/* DEVICE=@size for the device under test, valid until the next. */
const char *rig_limit(const char *size);
/* From the next restart on, the daemon logs to the file "log", which this reads. */
void rig_capture_log(void);
const char *rig_log(void);
tcopy_client *rig_connect(void);

/* A number from the status, or from its row for "cpu" or "cuda:N". */
int64_t rig_status(const char *field);
int64_t rig_device_status(const char *device_name, const char *field);
/* The first row of the clients' report with this pid, or NULL. Valid until the next. */
const json_t *rig_client_row(pid_t pid);
/* On the device under test. */
int64_t rig_bytes_used(void);
int64_t rig_bytes_reserved(void);

int rig_count_descriptors(pid_t pid);
/* Lines of the process's memory map that contain @part. */
int rig_count_mappings(pid_t pid, const char *part);

/* Processes */

/* Runs @body in a child with a client of its own. CUDA must not have started in this process. */
pid_t rig_spawn(void (*body)(tcopy_client *client));
/* The same, but the child goes on with the client that it inherits. */
pid_t rig_fork(void (*body)(tcopy_client *client));
/* In a child: tells the parent that it has got this far, and waits for rig_resume(). */
void rig_checkpoint(void);
void rig_await_checkpoint(void);
void rig_resume(void);
void rig_join(pid_t child);
void rig_kill(pid_t child);

/* Restarts the daemon. From now on it is a user of its own, on a socket that all can reach. */
void rig_admit_all_users(void);
/* Connects with @uid as user and group. The process stays root, and would reconnect as that. */
tcopy_client *rig_connect_as(uid_t uid, const gid_t *extra_group);
/* In a child: takes @uid as user and group, and connects as that. */
tcopy_client *rig_become(uid_t uid, const gid_t *extra_group);

/* Tensors */

tcopy_tensor rig_create_on(tcopy_client *client, const char *device, tcopy_dtype dtype, int rank,
                           const int64_t *shape, const int64_t *strides);
/* Row-major, on the device under test. */
tcopy_tensor rig_create(tcopy_client *client, tcopy_dtype dtype, int rank, const int64_t *shape);
/* So many bytes, in tensors of 256 bytes: the smallest class of size has slabs of its own. */
void rig_create_tiny(int64_t n_bytes);
tcopy_tensor rig_create_pinned(tcopy_dtype dtype, int rank, const int64_t *shape);
tcopy_tensor rig_view(tcopy_client *client, tcopy_tensor base, int rank, const int64_t *shape,
                      const int64_t *strides, int64_t offset);
tcopy_tensor_info rig_describe(tcopy_client *client, tcopy_tensor tensor);

/* All the elements, in the tensor's dtype and in row-major order. */
void rig_write(tcopy_client *client, tcopy_tensor tensor, const void *values);
void rig_read(tcopy_client *client, tcopy_tensor tensor, void *values);

#define ck_assert_floats(tensor, ...)                               \
	do {                                                        \
		const float expected[] = { __VA_ARGS__ };           \
		float found[ARRAY_SIZE(expected)];                  \
		rig_read(rig.client, tensor, found);                \
		ck_assert_bytes(found, expected, sizeof(expected)); \
	} while (0)

/* A vector of float32 that holds 0, 1, 2 and so on. */
tcopy_tensor rig_count_on(const char *device, int64_t count);
/* A row-major array on the host. It points at @shape. */
tcopy_array rig_array(const void *data, tcopy_dtype dtype, int rank, const int64_t *shape);

tcopy_fence *rig_copy_async(tcopy_pair pair, void *stream);
/* Unless one is a mapped tensor on a GPU. */
tcopy_status rig_copy_in_daemon(tcopy_tensor destination, tcopy_tensor source);
/* Waits for the fence, which must succeed, and frees it. */
void rig_finish(tcopy_fence *fence);

void rig_publish(tcopy_client *client, const char *name, tcopy_tensor tensor);
/* The only tensor under a name, on a handle of its own. */
tcopy_tensor rig_open(tcopy_client *client, const char *name, bool writable);

/* Access to mapped memory on the device under test, without tcopy. */
void rig_peek(const void *mapped, void *bytes, size_t n_bytes);
void rig_poke(void *mapped, const void *bytes, size_t n_bytes);
/* Maps the tensor, and checks the first bytes there. */
void rig_check_mapped(tcopy_client *client, tcopy_tensor tensor, const void *expected,
                      size_t n_bytes);

/* This process's own memory on GPU 0, filled from @bytes. */
void *rig_gpu_memory_new(const void *bytes, size_t n_bytes);
void rig_gpu_memory_free(void *memory);

/* The CUDA driver, used directly */

/* A function by its exported name, with GPU 0's context current. */
int rig_cuda(const char *function, uintptr_t a, uintptr_t b, uintptr_t c);
void *rig_cuda_symbol(const char *name);
bool rig_driver_is_loaded(void);
/* One of the stand-in's counters, in this process. */
uint64_t rig_driver_count(const char *name);
/*
 * From the next restart on, other programs hold so many MiB of the stand-in's GPUs. Call it again
 * to change that at once.
 */
void rig_occupy_gpus(int first_mib, int second_mib);

/* A stream that is not ordered with the default one. */
void *rig_stream_new(void);
void rig_stream_free(void *stream);
void rig_stream_fill(void *stream, void *memory, uint8_t value, size_t n_bytes);
/* Work that is queued after the hold cannot finish until the release. One hold at a time. */
void rig_stream_hold(void *stream);
void rig_stream_release(void *stream);
