/* What only the daemon can know about its own surroundings. */
#include <dirent.h>
#include <errno.h>
#include <sys/resource.h>

#include "daemon/memory/cgroup.h"
#include "daemon/requests/handlers.h"

static int count_descriptors(Tcopy__Diagnosis *diagnosis, struct error *error)
{
	struct rlimit limit;
	DIR *folder;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return error_errno(error, errno, "the daemon cannot read its descriptor limit");
	diagnosis->descriptor_limit = limit.rlim_cur;

	folder = opendir("/proc/self/fd");
	if (!folder && errno == EMFILE) {
		diagnosis->descriptors = limit.rlim_cur;
		return 0;
	}
	if (!folder)
		return error_errno(error, errno, "the daemon cannot read /proc/self/fd");

	for (const struct dirent *entry; (entry = readdir(folder));)
		diagnosis->descriptors += entry->d_name[0] != '.';
	diagnosis->descriptors--; /* the folder's own */
	closedir(folder);
	return 0;
}

int request_diagnose(const struct call *call, const Tcopy__Request *request UNUSED,
                     struct error *error)
{
	const struct devices *devices = &call->daemon->devices;
	const struct allocator *host = devices->list[0].allocator;
	Tcopy__Diagnosis diagnosis = TCOPY__DIAGNOSIS__INIT;
	ProtobufCBinaryData faults[ARRAY_SIZE(devices->faults) + ARRAY_SIZE(devices->list)];
	ProtobufCBinaryData owners[ARRAY_SIZE(faults)] = { 0 };
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	if (count_descriptors(&diagnosis, error) < 0)
		return -1;

	diagnosis.host_bytes_limit = host->segments.bytes_limit;
	diagnosis.machine_bytes = host->device->n_bytes;
	diagnosis.cgroup_bytes = cgroup_memory_limit();
	diagnosis.gpu_faults = faults;
	diagnosis.n_gpu_faults = devices->n_faults;
	for (size_t i = 0; i < devices->n_faults; i++) {
		faults[i] = wire_from_string(devices->faults[i].error.message);
		owners[i] = wire_from_string(devices->faults[i].backend->name);
	}
	/* Whether a GPU starts is for a client's round trip to find out. */
	for (size_t i = devices->count; i < devices->count + devices->n_missing; i++)
		faults[diagnosis.n_gpu_faults++] =
			wire_from_string(devices->list[i].starter.failure.message);
	diagnosis.gpu_fault_backends = owners;
	diagnosis.n_gpu_fault_backends = diagnosis.n_gpu_faults;

	WIRE_SET_REPLY(&reply, DIAGNOSIS, diagnosis, &diagnosis);
	call_reply(call, &reply);
	return 0;
}
