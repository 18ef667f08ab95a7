/* Whether there are enough descriptors and memory. */
#include <errno.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "client/checks/check.h"

/* A client keeps none for its mappings, but a GPU's driver opens dozens. */
#define SPARE_DESCRIPTORS 64

void check_descriptors(struct check *check)
{
	int fds[SPARE_DESCRIPTORS];
	struct rlimit limit = { 0 };
	size_t count = 0;

	getrlimit(RLIMIT_NOFILE, &limit);
	while (count < ARRAY_SIZE(fds) && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
		count++;
	for (size_t i = 0; i < count; i++)
		close(fds[i]);

	if (count < ARRAY_SIZE(fds))
		check_fail(
			check,
			"this process can open only %zu more, with a limit of %ju. Raise it with "
			"ulimit -n, or a container's --ulimit nofile",
			count, (uintmax_t)limit.rlim_cur);
	else
		check_pass(check, "this process has enough, with a limit of %ju",
		           (uintmax_t)limit.rlim_cur);
}

void check_daemon_descriptors(struct check *check)
{
	uint64_t n_open = check->diagnosis->descriptors;
	uint64_t limit = check->diagnosis->descriptor_limit;

	if (n_open + SPARE_DESCRIPTORS > limit)
		check_fail(
			check,
			"the daemon uses %" PRIu64 " of %" PRIu64 ", and each segment and client "
			"takes one. Raise its hard limit: ulimit -Hn, systemd's LimitNOFILE=, or "
			"a container's --ulimit nofile",
			n_open, limit);
	else
		check_pass(check, "the daemon uses %" PRIu64 " of %" PRIu64, n_open, limit);
}

void check_memory(struct check *check)
{
	const Tcopy__Diagnosis *diagnosis = check->diagnosis;
	bool by_cgroup = diagnosis->cgroup_bytes < diagnosis->machine_bytes;
	uint64_t n_real = by_cgroup ? diagnosis->cgroup_bytes : diagnosis->machine_bytes;
	struct text facts = { "" };

	text_append(&facts, "the daemon may reserve %s of host memory; the machine has %s, and ",
	            text_size(diagnosis->host_bytes_limit).chars,
	            text_size(diagnosis->machine_bytes).chars);
	text_append(&facts, "its cgroup allows %s", by_cgroup ? text_size(n_real).chars : "all");

	if (diagnosis->host_bytes_limit > n_real)
		check_fail(check,
		           "%s, so the kernel may kill it before it refuses a tensor. Start tcopyd "
		           "with --memory-limit cpu=%" PRIu64 "M or less",
		           facts.chars, n_real / MIB);
	else
		check_pass(check, "%s", facts.chars);
}
