#include "tests/device/fixture.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/copy/execute.h"
#include "src/device/host/host.h"

struct device *gpus[MAX_GPUS];
size_t n_gpus;
struct device *host, *gpu;
const struct device_ops *ops;
struct stream *stream;
struct error error;

const enum sharing sharings[2] = { SHARING_VMM, SHARING_IPC };

int fixture_try_probe(void)
{
	if (cuda_backend.probe(gpus, &n_gpus, &error) < 0)
		return -1;

	gpu = gpus[0];
	ops = gpu->ops;
	return host_device_new(1, &host, &error);
}

void fixture_probe(void)
{
	ck_assert_done(fixture_try_probe(), error);
}

void fixture_start(void)
{
	fixture_probe();
	ck_assert_done(ops->stream_new(gpu, &stream, &error), error);
}

void runner_tear_down(void)
{
	if (stream)
		stream->device->ops->stream_free(stream);
	for (size_t i = 0; i < n_gpus; i++)
		ops->free(gpus[i]);
	if (host)
		host->ops->free(host);
}

struct memory fixture_allocate(uint64_t n_bytes, enum sharing sharing)
{
	struct memory memory;

	ck_assert_done(
		ops->allocate(gpu, align_up(n_bytes, gpu->granularity), sharing, &memory, &error),
		error);
	return memory;
}

int fixture_copy(struct operand dst, struct operand src)
{
	struct plan plan;

	ck_assert_done(plan_copy(&dst, &src, &plan, &error), error);
	return execute(&plan, stream, &error);
}

static void copy_bytes(struct device *to, uintptr_t dst, struct device *from, uintptr_t src,
                       size_t n_bytes)
{
	struct layout bytes = { DTYPE_UINT8, 1, 0, { (int64_t)n_bytes }, { 1 }, 0 };

	ck_assert_done(fixture_copy((struct operand){ to, dst, &bytes },
	                            (struct operand){ from, src, &bytes }),
	               error);
}

void fixture_write(uintptr_t address, const void *bytes, size_t n_bytes)
{
	copy_bytes(gpu, address, host, (uintptr_t)bytes, n_bytes);
}

void fixture_read(void *bytes, uintptr_t address, size_t n_bytes)
{
	copy_bytes(host, (uintptr_t)bytes, gpu, address, n_bytes);
}

bool fixture_holds(uintptr_t address, uint8_t value, size_t n_bytes)
{
	uint8_t *bytes = calloc(1, n_bytes);
	bool holds;

	fixture_read(bytes, address, n_bytes);
	holds = bytes[0] == value && memcmp(bytes, bytes + 1, n_bytes - 1) == 0;
	free(bytes);
	return holds;
}

struct peer peer_start(void (*body)(int socket))
{
	int ends[2];
	pid_t pid;

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	pid = fork();
	ck_assert_int_ge(pid, 0);
	close(ends[pid == 0 ? 0 : 1]);
	if (pid > 0)
		return (struct peer){ pid, ends[0] };

	body(ends[1]);
	runner_tear_down();
	exit(EXIT_SUCCESS);
}

int peer_wait(struct peer peer)
{
	int status;

	ck_assert_int_eq(waitpid(peer.pid, &status, 0), peer.pid);
	close(peer.socket);
	return status;
}

/* One export, with room for its descriptor. */
struct parcel {
	struct memory_export export;
	struct iovec vector;
	struct msghdr message;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void parcel_init(struct parcel *parcel)
{
	*parcel = (struct parcel){
		.vector = { &parcel->export, sizeof(parcel->export) },
		.message = { .msg_iov = &parcel->vector,
		             .msg_iovlen = 1,
		             .msg_control = parcel->control,
		             .msg_controllen = sizeof(parcel->control) },
	};
}

void peer_send(int socket, const struct memory_export *export)
{
	struct parcel parcel;
	struct cmsghdr *header = (struct cmsghdr *)parcel.control;

	parcel_init(&parcel);
	parcel.export = *export;
	header->cmsg_len = CMSG_LEN(sizeof(int));
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), &export->fd, sizeof(int));
	if (export->fd < 0)
		parcel.message.msg_controllen = 0;
	ck_assert_int_eq(sendmsg(socket, &parcel.message, 0), sizeof(*export));
}

struct memory_export peer_receive(int socket)
{
	struct parcel parcel;

	parcel_init(&parcel);
	ck_assert_int_eq(recvmsg(socket, &parcel.message, 0), sizeof(parcel.export));
	if (parcel.export.fd >= 0)
		memcpy(&parcel.export.fd, CMSG_DATA((struct cmsghdr *)parcel.control), sizeof(int));
	return parcel.export;
}

void peer_signal(int socket)
{
	ck_assert_int_eq(write(socket, "", 1), 1);
}

void peer_await_signal(int socket)
{
	char byte;

	ck_assert_int_eq(read(socket, &byte, 1), 1);
}
