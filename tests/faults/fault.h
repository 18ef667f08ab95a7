/* One fault, in a file that the test shares with injector.so. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* A sanitizer has a malloc of its own, and finds leaks by itself. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CAN_FAIL_ALLOCATIONS 0
#else
#define CAN_FAIL_ALLOCATIONS 1
#endif

/* What a process still holds when it exits. */
struct remains {
	int64_t n_blocks, n_descriptors, n_segments;
};

struct fault {
	/* The next process to start with the injector clears this, and is the victim. */
	atomic_bool wants_victim;
	/* Its allocation of this number fails, counting from 1. */
	_Atomic int64_t allocation;
	/* Its $STANDIN_FAIL. */
	char driver_call[80];

	_Atomic int64_t n_allocations;
	struct remains remains;
	atomic_bool has_exited;
};

/* NULL after a failure. */
static inline struct fault *fault_map(void)
{
	int fd = open("fault", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	void *fault = MAP_FAILED;

	if (ftruncate(fd, sizeof(struct fault)) == 0)
		fault = mmap(NULL, sizeof(struct fault), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	return fault == MAP_FAILED ? NULL : fault;
}
