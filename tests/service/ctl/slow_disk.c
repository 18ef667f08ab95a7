/* For LD_PRELOAD. A daemon's workers read nothing while the file $SLOW_DISK_GATE exists. */
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

__attribute__((visibility("default"))) ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
	const char *gate = getenv("SLOW_DISK_GATE");

	while (gate && gettid() != getpid() && access(gate, F_OK) == 0)
		usleep(1000);
	return preadv(fd, &(struct iovec){ buf, nbytes }, 1, offset);
}
