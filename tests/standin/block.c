/*
 * A VMM block is a memfd, so it lives as long as any descriptor or mapping of it. A block for IPC
 * handles is a System V segment that is already marked for removal: any user can attach to it by
 * number, without a descriptor, and no crash leaves it behind. Its importers also attach a second,
 * empty segment, so that the kernel counts the live ones. No forked child inherits that one.
 *
 * Poison is written only when fresh memory is first touched, and zeroing gives pages back, so a
 * huge allocation costs only what is written to it.
 */
#include "tests/standin/block.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "tests/standin/counts.h"
#include "tests/standin/room.h"

#define MAGIC UINT64_C(0x6e69646e61747374)
#define HEADER_BYTES ((size_t)MIB)

/* At the start of the shared memory, before the bytes. */
struct block_header {
	uint64_t magic;
	uint64_t serial;
	uint64_t n_bytes;
	pid_t creator;
	int physical;
	bool rdma_capable;
	pthread_mutex_t lock;  /* covers the rest, between processes */
	int importers_segment; /* -1, or gone, while there are none */
	bool freed;
	bool prepared;
	bool granule_is_set[];
};

static void lock_header(struct block_header *header)
{
	if (pthread_mutex_lock(&header->lock) == EOWNERDEAD)
		pthread_mutex_consistent(&header->lock);
}

static struct block *block_new(struct block_header *header, int segment, bool imported)
{
	struct block *block = standin_allocate(sizeof(*block));

	*block = (struct block){
		.n_refs = 1,
		.gpu = gpu_by_physical(header->physical),
		.n_bytes = header->n_bytes,
		.bytes = (char *)header + HEADER_BYTES,
		.header = header,
		.imported = imported,
		.segment = segment,
	};
	madvise(header, HEADER_BYTES + block->n_bytes, MADV_DONTFORK);
	if (!imported) {
		block->gpu->n_bytes_used += block->n_bytes;
		count_raise_peak("device_bytes_peak", block->gpu->n_bytes_used);
	}
	return block;
}

static struct block *block_create(struct block_header *header, int segment, CUcontext gpu,
                                  size_t n_bytes)
{
	pthread_mutexattr_t attributes;

	*header = (struct block_header){
		.magic = MAGIC,
		.serial = (uint64_t)now_ns(),
		.n_bytes = n_bytes,
		.creator = getpid(),
		.physical = gpu->physical,
		.importers_segment = -1,
	};
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&header->lock, &attributes);
	pthread_mutexattr_destroy(&attributes);
	return block_new(header, segment, false);
}

static void *map_descriptor(int fd, size_t n_bytes)
{
	return mmap(NULL, HEADER_BYTES + n_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

CUresult block_new_with_descriptor(CUcontext gpu, size_t n_bytes, struct block **blockp, int *fdp)
{
	void *header = MAP_FAILED;
	int fd;

	if (n_bytes > room_free_bytes(gpu))
		return CUDA_ERROR_OUT_OF_MEMORY;

	fd = memfd_create("standin", MFD_CLOEXEC);
	if (fd < 0)
		return CUDA_ERROR_OPERATING_SYSTEM;
	if (ftruncate(fd, (off_t)(HEADER_BYTES + n_bytes)) == 0)
		header = map_descriptor(fd, n_bytes);
	if (header == MAP_FAILED) {
		close(fd);
		return CUDA_ERROR_OPERATING_SYSTEM;
	}

	*blockp = block_create(header, -1, gpu, n_bytes);
	*fdp = fd;
	return CUDA_SUCCESS;
}

CUresult block_open_descriptor(int fd, struct block **blockp)
{
	struct block_header copy;
	void *header;

	if (pread(fd, &copy, sizeof(copy), 0) != sizeof(copy) || copy.magic != MAGIC)
		return CUDA_ERROR_INVALID_VALUE;
	if (!gpu_by_physical(copy.physical))
		return CUDA_ERROR_INVALID_DEVICE;

	header = map_descriptor(fd, copy.n_bytes);
	if (header == MAP_FAILED)
		return CUDA_ERROR_OPERATING_SYSTEM;
	*blockp = block_new(header, -1, true);
	return CUDA_SUCCESS;
}

/* Returns MAP_FAILED if it cannot. */
static void *attach_new_segment(size_t n_bytes, int *segment)
{
	sigset_t all, before;
	void *bytes;

	/* Until it is marked for removal, the segment would outlive this process. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	*segment = shmget(IPC_PRIVATE, n_bytes, IPC_CREAT | SHM_NORESERVE | 0666);
	bytes = shmat(*segment, NULL, 0);
	shmctl(*segment, IPC_RMID, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return bytes;
}

CUresult block_new_with_name(CUcontext gpu, size_t n_bytes, struct block **blockp)
{
	void *header;
	int segment;

	if (n_bytes > room_free_bytes(gpu))
		return CUDA_ERROR_OUT_OF_MEMORY;

	header = attach_new_segment(HEADER_BYTES + n_bytes, &segment);
	if (header == MAP_FAILED)
		return CUDA_ERROR_OPERATING_SYSTEM;

	*blockp = block_create(header, segment, gpu, n_bytes);
	return CUDA_SUCCESS;
}

static CUresult join_importers(struct block_header *header, void **membership)
{
	lock_header(header);
	*membership = shmat(header->importers_segment, NULL, 0);
	if (*membership == MAP_FAILED)
		*membership = attach_new_segment(1, &header->importers_segment);
	pthread_mutex_unlock(&header->lock);

	if (*membership == MAP_FAILED)
		return CUDA_ERROR_OPERATING_SYSTEM;
	madvise(*membership, 1, MADV_DONTFORK);
	return CUDA_SUCCESS;
}

static CUresult check_name(struct block_name name, const struct block_header *header)
{
	struct shmid_ds status;

	if (header->magic != MAGIC || header->serial != name.serial || header->freed)
		return CUDA_ERROR_INVALID_HANDLE;
	if (header->creator == getpid())
		return CUDA_ERROR_INVALID_CONTEXT;
	/* Unlike the header's, this number is valid in the caller's PID namespace, or else 0. */
	if (shmctl(name.segment, IPC_STAT, &status) == 0 && status.shm_cpid > 0 &&
	    kill(status.shm_cpid, 0) < 0 && errno == ESRCH)
		return CUDA_ERROR_INVALID_HANDLE;
	return gpu_by_physical(header->physical) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult block_open_name(struct block_name name, struct block **blockp)
{
	void *header = shmat(name.segment, NULL, 0);
	void *membership;
	CUresult result;

	if (header == MAP_FAILED)
		return CUDA_ERROR_INVALID_HANDLE;

	result = check_name(name, header);
	if (result == CUDA_SUCCESS)
		result = join_importers(header, &membership);
	if (result != CUDA_SUCCESS) {
		shmdt(header);
		return result;
	}

	*blockp = block_new(header, name.segment, true);
	(*blockp)->membership = membership;
	return CUDA_SUCCESS;
}

struct block_name block_get_name(const struct block *block)
{
	return (struct block_name){ block->segment, block->header->serial };
}

unsigned block_count_importers(const struct block *block)
{
	struct shmid_ds status;

	if (shmctl(block->header->importers_segment, IPC_STAT, &status) == 0)
		return (unsigned)status.shm_nattch;
	if (errno != EINVAL && errno != EIDRM)
		standin_abort("cannot inspect shared memory: %s", strerror(errno));
	return 0;
}

void block_make_rdma_capable(struct block *block)
{
	block->header->rdma_capable = true;
}

bool block_is_rdma_capable(const struct block *block)
{
	return block->header->rdma_capable;
}

struct block *block_ref(struct block *block)
{
	block->n_refs++;
	return block;
}

void block_unref(struct block *block)
{
	if (!block || --block->n_refs > 0)
		return;

	if (!block->imported) {
		block->gpu->n_bytes_used -= block->n_bytes;
		block->header->freed = true;
	}
	if (block->membership)
		shmdt(block->membership);
	if (block->segment >= 0)
		shmdt(block->header);
	else
		munmap(block->header, HEADER_BYTES + block->n_bytes);
	free(block);
}

struct block *block_begin_use(struct block *block)
{
	if (block->n_uses++ == 0)
		madvise(block->header, HEADER_BYTES + block->n_bytes, MADV_DOFORK);
	return block_ref(block);
}

void block_end_use(struct block *block)
{
	if (block && --block->n_uses == 0)
		madvise(block->header, HEADER_BYTES + block->n_bytes, MADV_DONTFORK);
	block_unref(block);
}

static void lock_to_touch(struct block *block)
{
	if (standin_is_forked() && block->n_uses == 0)
		standin_abort("orphaned work can be a fill, a transfer or a copy kernel, no other");
	lock_header(block->header);
}

static void poison_if_fresh(struct block *block, size_t granule)
{
	size_t start = granule * GRANULARITY;

	if (!block->header->granule_is_set[granule])
		memset(block->bytes + start, POISON, MIN(GRANULARITY, block->n_bytes - start));
	block->header->granule_is_set[granule] = true;
}

void block_prepare(struct block *block)
{
	lock_to_touch(block);
	for (size_t i = 0; !block->header->prepared && i * GRANULARITY < block->n_bytes; i++)
		poison_if_fresh(block, i);
	block->header->prepared = true;
	pthread_mutex_unlock(&block->header->lock);
}

void block_fill(struct block *block, size_t offset, unsigned char value, size_t n_bytes)
{
	size_t end = offset + n_bytes;

	lock_to_touch(block);
	for (size_t n_here; offset < end; offset += n_here) {
		size_t granule = offset / GRANULARITY;

		n_here = MIN(end, (granule + 1) * GRANULARITY) - offset;
		if (value == 0 && n_here == GRANULARITY &&
		    madvise(block->bytes + offset, n_here, MADV_REMOVE) == 0) {
			block->header->granule_is_set[granule] = true;
		} else {
			poison_if_fresh(block, granule);
			memset(block->bytes + offset, value, n_here);
		}
	}
	pthread_mutex_unlock(&block->header->lock);
}
