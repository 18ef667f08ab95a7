/*
 * For LD_PRELOAD. It fails one allocation of the heap, of a mapping or of a memfd, logs where,
 * and counts what is left at exit. The stand-in's own allocations are a driver's business, and
 * never fail.
 */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "tests/faults/fault.h"

#define MAX_FRAMES 8
#define MAX_DESCRIPTORS 256

static struct fault *fault; /* NULL unless this is the victim */
static _Atomic int64_t n_blocks;

#if CAN_FAIL_ALLOCATIONS
void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *libc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void libc_free(void *block) __asm__("__libc_free");
void libc_free_caches(void) __asm__("__libc_freeres");

static bool is_due(void)
{
	void *frames[MAX_FRAMES];
	Dl_info origin;
	int n_frames;

	if (!fault || ++fault->n_allocations != fault->allocation)
		return false;

	n_frames = backtrace(frames, MAX_FRAMES);
	for (int i = 0; i < n_frames; i++)
		if (dladdr(frames[i], &origin) && strstr(origin.dli_fname, "libcuda"))
			return false;
	backtrace_symbols_fd(frames, n_frames, STDERR_FILENO);
	errno = ENOMEM;
	return true;
}

static void *count(void *block)
{
	n_blocks += block != NULL;
	return block;
}

void *malloc(size_t size)
{
	return is_due() ? NULL : count(libc_malloc(size));
}

void *calloc(size_t nmemb, size_t size)
{
	return is_due() ? NULL : count(libc_calloc(nmemb, size));
}

void *realloc(void *ptr, size_t size)
{
	if (is_due())
		return NULL;
	n_blocks -= ptr && size == 0;
	return ptr ? libc_realloc(ptr, size) : count(libc_malloc(size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return is_due() ? NULL : count(libc_memalign(alignment, size));
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	void *block = is_due() ? NULL : count(libc_memalign(alignment, size));

	if (block)
		*memptr = block;
	return block ? 0 : ENOMEM;
}

void free(void *ptr)
{
	n_blocks -= ptr != NULL;
	libc_free(ptr);
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	return is_due() ? MAP_FAILED
	                : (void *)syscall(SYS_mmap, addr, len, prot, flags, fd, offset);
}

int memfd_create(const char *name, unsigned flags)
{
	return is_due() ? -1 : (int)syscall(SYS_memfd_create, name, flags);
}
#else
static void libc_free_caches(void)
{
}
#endif

/* No power is cut here, and waiting for the disk would take most of the time. */
int fsync(int fd __attribute__((unused)))
{
	return 0;
}

int fdatasync(int fildes __attribute__((unused)))
{
	return 0;
}

__attribute__((constructor)) static void volunteer(void)
{
	struct fault *offered = fault_map();

	if (!offered || !atomic_exchange(&offered->wants_victim, false))
		return;

	setenv("STANDIN_FAIL", offered->driver_call, 1);
	setenv("STANDIN_COUNTS", "counts", 1);
	setenv("STANDIN_LEAKS", "report", 1);
	/* Its first use allocates. */
	backtrace(&(void *){ NULL }, 1);
	fault = offered;
}

__attribute__((destructor)) static void count_remains(void)
{
	struct fault *ours = fault;
	char line[512];
	FILE *maps;

	if (!ours)
		return;

	fault = NULL;
	for (int fd = 0; fd < MAX_DESCRIPTORS; fd++)
		ours->remains.n_descriptors += fcntl(fd, F_GETFD) >= 0;
	maps = fopen("/proc/self/maps", "re");
	while (fgets(line, sizeof(line), maps))
		ours->remains.n_segments += strstr(line, "memfd:") != NULL;
	fclose(maps);
	libc_free_caches();
	ours->remains.n_blocks = n_blocks;
	ours->has_exited = true;
}
