/*
 * A static libevent built on glibc 2.36 wants these two from it, though tcopy never calls them.
 * Having them in the bundle lets it start on older systems.
 */
#include <stdint.h>
#include <sys/random.h>

uint32_t arc4random(void);
void arc4random_buf(void *bytes, size_t n_bytes);

void arc4random_buf(void *bytes, size_t n_bytes)
{
	if (getrandom(bytes, n_bytes, 0) != (ssize_t)n_bytes)
		__builtin_trap();
}

uint32_t arc4random(void)
{
	uint32_t number;

	arc4random_buf(&number, sizeof(number));
	return number;
}
