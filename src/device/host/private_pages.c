#include "src/device/host/private_pages.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "src/device/device.h"

/* In an entry of /proc/PID/pagemap. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)
#define PAGE_IS_SHARED (UINT64_C(1) << 61)

static uint64_t page_bytes(void)
{
	return (uint64_t)getpagesize();
}

static int refuse(uint64_t n_bytes, struct error *error)
{
	if (errno != ENOMEM)
		return error_errno(error, errno, "cannot map %s", text_size(n_bytes).chars);
	return error_set(
		error, ERROR_LIMIT,
		"the kernel refuses another copy-on-write mapping, of %s: map many tensors "
		"in one call, as bundle.torch() does, or raise vm.max_map_count",
		text_size(n_bytes).chars);
}

/* A large one keeps its place within a huge page, so that it can be read through those. */
int private_pages_map(int fd, uint64_t begin, uint64_t end, uintptr_t *base, struct error *error)
{
	const int flags = MAP_PRIVATE | MAP_NORESERVE;
	uint64_t first = begin & ~(page_bytes() - 1);
	uint64_t n_bytes = align_up(end, page_bytes()) - first;
	uint64_t n_spare = n_bytes >= MEMORY_MIN_GRANULARITY ? MEMORY_MIN_GRANULARITY : 0;
	char *room = n_spare ? mmap(NULL, n_bytes + n_spare, PROT_NONE, flags | MAP_ANONYMOUS, -1,
	                            0)
	                     : NULL;
	uint64_t n_before = room ? (first - (uintptr_t)room) % MEMORY_MIN_GRANULARITY : 0;
	char *start;

	if (room == MAP_FAILED)
		return refuse(n_bytes, error);

	start = mmap(room ? room + n_before : NULL, n_bytes, PROT_READ | PROT_WRITE,
	             room ? flags | MAP_FIXED : flags, fd, (off_t)first);
	if (start == MAP_FAILED) {
		refuse(n_bytes, error);
		if (room)
			munmap(room, n_bytes + n_spare);
		return -1;
	}
	if (n_before > 0)
		munmap(room, n_before);
	if (n_spare > 0)
		munmap(start + n_bytes, n_spare - n_before);

	*base = (uintptr_t)start - first;
	return 0;
}

void private_pages_unmap(uintptr_t base, uint64_t begin, uint64_t end)
{
	uint64_t first = begin & ~(page_bytes() - 1);

	munmap((void *)(base + first), end - first);
}

bool private_pages_reset(uintptr_t base, uint64_t begin, uint64_t end)
{
	uint64_t first = begin & ~(page_bytes() - 1);

	return madvise((void *)(base + first), end - first, MADV_DONTNEED) == 0;
}

/* If the kernel will not say, they may have. */
bool private_pages_are_written(uintptr_t begin, uintptr_t end)
{
	int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	uint64_t last = align_up(end, page_bytes()) / page_bytes();
	uint64_t entries[512];
	bool are_written = fd < 0;

	for (uint64_t page = begin / page_bytes(); !are_written && page < last;
	     page += ARRAY_SIZE(entries)) {
		size_t count = MIN(last - page, ARRAY_SIZE(entries));
		size_t n_bytes = count * sizeof(*entries);

		are_written = pread(fd, entries, n_bytes, (off_t)(page * sizeof(*entries))) !=
		              (ssize_t)n_bytes;
		for (size_t i = 0; !are_written && i < count; i++)
			are_written = entries[i] & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED) &&
			              !(entries[i] & PAGE_IS_SHARED);
	}
	if (fd >= 0)
		close(fd);
	return are_written;
}
