/*
 * Asking dlopen() for a library that is not loaded searches the file system, which costs more than
 * a small copy. So it is asked again only when the loader's count of loads has changed.
 */
#include "src/device/cuda/resident.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

static _Atomic(pointer_query_call *) found;
static _Atomic uint64_t n_loads_searched;

/* Held across fork: a child would inherit the loader's own lock from a thread that is counting. */
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
	pthread_mutex_lock(&counting);
}

static void unlock(void)
{
	pthread_mutex_unlock(&counting);
}

__attribute__((constructor)) static void guard_against_fork(void)
{
	pthread_atfork(lock, unlock, unlock);
}

static int read_count(struct dl_phdr_info *info, size_t n_bytes UNUSED, void *n_loads)
{
	*(uint64_t *)n_loads = info->dlpi_adds;
	return 1;
}

static uint64_t count_loads(void)
{
	uint64_t n_loads = 0;

	lock();
	dl_iterate_phdr(read_count, &n_loads);
	unlock();
	return n_loads;
}

pointer_query_call *resident_pointer_query(void)
{
	uint64_t n_loads;
	void *library;

	if (found)
		return found;

	n_loads = count_loads();
	if (n_loads != n_loads_searched) {
		/* Never closed, so that the call stays valid. */
		library = dlopen(DRIVER_LIBRARY, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
		if (library)
			found = (pointer_query_call *)dlsym(library, "cuPointerGetAttributes");
		n_loads_searched = n_loads;
	}
	return found;
}
