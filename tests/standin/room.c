#include "tests/standin/room.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/standin/counts.h"

static uint64_t taken_by_others(CUcontext gpu)
{
	char text[64] = "";
	char *rest = text;
	uint64_t n_mib = 0;
	int fd;

	if (!settings.taken_path[0])
		return 0;
	fd = open(settings.taken_path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return 0;
	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		standin_abort("cannot read STANDIN_TAKEN, %s: %s", settings.taken_path,
		              strerror(errno));
	close(fd);

	if (text[strspn(text, "0123456789 \t\n")])
		standin_abort("the file of STANDIN_TAKEN must hold numbers, not '%s'", text);
	for (int i = 0; i <= gpu->physical; i++)
		n_mib = strtoull(rest, &rest, 10);
	return MIN(n_mib, settings.memory_bytes / MIB) * MIB;
}

uint64_t room_free_bytes(CUcontext gpu)
{
	uint64_t n_used = gpu->n_bytes_used + taken_by_others(gpu) +
	                  (gpu->n_retained ? settings.context_bytes : 0);

	return settings.memory_bytes - MIN(n_used, settings.memory_bytes);
}

static void record_context(CUcontext gpu)
{
	struct count *count = count_find("contexts");
	int fd;

	count_set(count, count->n + 1);
	if (!settings.context_log_path[0])
		return;

	fd = open(settings.context_log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
	if (fd < 0 || dprintf(fd, "%d %d\n", (int)getpid(), gpu->physical) < 0)
		standin_abort("cannot write STANDIN_CONTEXT_LOG, %s: %s", settings.context_log_path,
		              strerror(errno));
	close(fd);
}

CUresult room_make_context(CUcontext gpu)
{
	gpu->is_starting = true;
	standin_pause(settings.context_ms * 1000);
	gpu->is_starting = false;
	standin_wake();

	if (room_free_bytes(gpu) < settings.context_bytes)
		return CUDA_ERROR_OUT_OF_MEMORY;
	record_context(gpu);
	return CUDA_SUCCESS;
}
