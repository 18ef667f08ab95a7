/*
 * A segment's size is sealed, or a client could shrink it and give the daemon SIGBUS. Every mapping
 * is aligned to a huge page: the kernel maps huge pages only there.
 */
#include "src/device/host/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/device/host/promises.h"

/* Newer than some C libraries' headers. Kernels before 5.14 and 6.1 answer EINVAL. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

static int map_aligned(int fd, uint64_t n_bytes, bool writable, uintptr_t *address,
                       struct error *error)
{
	uint64_t n_reserved = n_bytes + MEMORY_MIN_GRANULARITY;
	char *reserved = mmap(NULL, n_reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *start;

	if (reserved == MAP_FAILED)
		return error_errno(error, errno, "cannot map %s", text_size(n_bytes).chars);

	start = (char *)align_up((uintptr_t)reserved, MEMORY_MIN_GRANULARITY);
	if (mmap(start, n_bytes, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED | MAP_FIXED,
	         fd, 0) == MAP_FAILED) {
		error_errno(error, errno, "cannot map %s", text_size(n_bytes).chars);
		munmap(reserved, n_reserved);
		return -1;
	}
	if (start > reserved)
		munmap(reserved, start - reserved);
	munmap(start + n_bytes, reserved + n_reserved - (start + n_bytes));

	*address = (uintptr_t)start;
	return 0;
}

int memfd_allocate(struct device *device, uint64_t n_bytes, enum sharing sharing,
                   struct memory *memory, struct error *error)
{
	uintptr_t address;
	int fd;
	int r;

	fd = memfd_create("tcopy", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return error_errno(error, errno, "the daemon cannot make a segment");

	if (ftruncate(fd, (off_t)n_bytes) < 0 || fchmod(fd, MEMFD_MODE) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		r = error_errno(error, errno, "the daemon cannot make a segment of %s",
		                text_size(n_bytes).chars);
	else
		r = map_aligned(fd, n_bytes, true, &address, error);
	if (r == 0 && (r = promise_make(address, n_bytes, error)) < 0)
		munmap((void *)address, n_bytes);
	if (r < 0) {
		close(fd);
		return r;
	}

	*memory = (struct memory){
		.device = device,
		.address = address,
		.shared = { .sharing = sharing, .n_bytes = n_bytes, .fd = fd },
	};
	return 0;
}

/* Each export is an open file of its own, so that a lock on it lasts as long as its mappings. */
int memfd_export(const struct memory *memory, bool writable, struct memory_export *export,
                 struct error *error)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", memory->shared.fd);
	fd = open(path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);
	if (fd < 0)
		return error_errno(error, errno, "the daemon cannot export a segment");

	*export = memory->shared;
	export->fd = fd;
	return 0;
}

int memfd_import(struct device *device, const struct memory_export *export, bool writable,
                 struct memory *memory, struct error *error)
{
	uintptr_t address;

	if (map_aligned(export->fd, export->n_bytes, writable, &address, error) < 0)
		return -1;

	*memory = (struct memory){ device, address, .imported = true, .shared = *export };
	memory->shared.fd = -1;
	return 0;
}

void memfd_release(struct memory *memory)
{
	if (!memory->imported)
		promise_settle(memory->address, memory->shared.n_bytes);
	munmap((void *)memory->address, memory->shared.n_bytes);
	if (memory->shared.fd >= 0)
		close(memory->shared.fd);
}

void memfd_discard(const struct memory *memory, uint64_t offset, uint64_t n_bytes)
{
	fallocate(memory->shared.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
	          (off_t)n_bytes);
}

int memfd_commit_granule(char *granule, size_t n_bytes)
{
	/* Collapsing works even where shared memory gets no huge pages, but it needs one page. */
	if (n_bytes == MEMORY_MIN_GRANULARITY && madvise(granule, 1, MADV_POPULATE_WRITE) == 0 &&
	    madvise(granule, n_bytes, MADV_COLLAPSE) == 0)
		return 0;
	if (madvise(granule, n_bytes, MADV_POPULATE_WRITE) == 0 || errno == EINVAL)
		return 0;
	return ENOMEM;
}
