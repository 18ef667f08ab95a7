#include "tests/gpu/runner/steps.h"

#include "src/base/util.h"

/*
 * Each test starts CUDA in two or three processes, which is most of its time, so several run at
 * once: up to six, but not so many that they starve each other.
 */
#define CHECK                                                                       \
	"TEST_JOBS=$(($(nproc) < 5 ? $(nproc) + 1 : 6)) CK_TIMEOUT_MULTIPLIER=0.5 " \
	"CK_LOG_FILE_NAME=- "
#define WITH_DAEMON "tcopyctl run -- "
#define SANITIZE "CK_FORK=no compute-sanitizer --error-exitcode 1 --report-api-errors no --tool "

#define PROBE(name, timeout_s)                                            \
	{                                                                 \
		"probes", name, "gpu-probe " name, timeout_s, false, NULL \
	}
#define PYTHON(part, name, command)                      \
	{                                                \
		part, name, command, 65, true, "python3" \
	}
#define SCRIPT(file) "python3 \"$BUNDLE\"/python/" file

const struct step first_step = {
	"info",
	"info",
	"sed -n '1s/^/module /p' /proc/driver/nvidia/version 2>/dev/null; gpu-probe info",
	30,
	false,
	NULL
};

const struct step steps[] = {
	PROBE("share-vmm", 25),
	PROBE("share-ipc", 25),
	PROBE("fatbin", 25),
	PROBE("assumptions", 25),
	PROBE("outlive-exporter", 30),
	PROBE("busy-client", 25),
	PROBE("sticky-error", 25),
	PROBE("killed-writer", 25),
	PROBE("import-cost", 45),
	PROBE("conversions", 30),
	PROBE("copy-ceiling", 25),
	PROBE("lender-death", 25),
	PROBE("read-only", 25),
	PROBE("register-memfd", 25),

	{ "service", "doctor", WITH_DAEMON "tcopyctl doctor", 60, false, NULL },
	{ "service", "device", CHECK "device.test", 60, false, NULL },
	{ "service", "restarts", CHECK "RIG=vmm CK_RUN_SUITE=restarts service.test", 60, false,
	  NULL },
	{ "service", "package", WITH_DAEMON SCRIPT("package.py"), 30, false, "python3" },

	{ "bench", "bench-tcopy", WITH_DAEMON "gpu-bench", 60, false, NULL },
	{ "bench", "bench-model", WITH_DAEMON "gpu-model", 60, false, NULL },
	PYTHON("bench", "bench-torch", SCRIPT("gpu_torch.py")),
	PYTHON("bench", "bench-open", WITH_DAEMON SCRIPT("gpu_open.py")),

	{ "interop", "runtime-ipc", WITH_DAEMON "sh \"$BUNDLE\"/bin/runtime-ipc.sh", 30, true,
	  NULL },
	PYTHON("interop", "cupy-ipc", WITH_DAEMON SCRIPT("cupy_ipc.py")),
	PYTHON("interop", "dlpack-torch", WITH_DAEMON SCRIPT("frameworks.py torch")),
	PYTHON("interop", "dlpack-cupy", WITH_DAEMON SCRIPT("frameworks.py cupy")),
	PYTHON("interop", "dlpack-jax", WITH_DAEMON SCRIPT("frameworks.py jax")),
	PYTHON("interop", "frameworks", WITH_DAEMON SCRIPT("frameworks.py torch cupy jax")),
	PYTHON("interop", "adopt-torch", WITH_DAEMON SCRIPT("adopt.py")),
	PYTHON("interop", "model-torch", WITH_DAEMON SCRIPT("model.py")),

	{ "sanitizer", "memcheck", "CK_RUN_SUITE=copy " SANITIZE "memcheck device.test", 60, true,
	  "compute-sanitizer" },
	{ "sanitizer", "racecheck",
	  "CK_RUN_CASE=transposes_are_right_at_every_edge_of_a_tile " SANITIZE
	  "racecheck device.test",
	  60, true, "compute-sanitizer" },

	{ "service", "service-vmm", CHECK "RIG=vmm service.test", 200, false, NULL },
	{ "service", "service-ipc", CHECK "RIG=ipc service.test", 200, false, NULL },
};

const size_t n_steps = ARRAY_SIZE(steps);
