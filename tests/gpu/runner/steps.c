#include "tests/gpu/runner/steps.h"

#include "src/base/util.h"

#define CHECK "CK_TIMEOUT_MULTIPLIER=0.5 CK_VERBOSITY=silent CK_LOG_FILE_NAME=- "
#define WITH_DAEMON "tcopyctl run -- "
#define SCRIPT(file) "python.sh " file

/* The suites that have steps of their own. */
#define TIER_SUITES "eviction gpu_tiers persistence"
#define OWN_STEPS "graph_capture gpu_users " TIER_SUITES
#define SUITE(way, suite) " " way " '" CHECK "RIG=" way " CK_RUN_SUITE=" suite " service.test'"
#define BOTH_WAYS(suite) "all-of.sh" SUITE("vmm", suite) SUITE("ipc", suite)

#define TIERS(way) CHECK "RIG=" way " CK_INCLUDE_TAGS='" TIER_SUITES "' service.test"

#define PROBE(name) name, "gpu-probe " name
#define FRAMEWORK(name, script) name, WITH_DAEMON SCRIPT(script), FRAMEWORK_FIELDS
#define FRAMEWORK_FIELDS .timeout_s = 90, .needs_runtime = true

static const struct step info[] = {
	{ "info", "sed -n '1s/^/module /p' /proc/driver/nvidia/version 2>/dev/null; gpu-probe info",
	  .timeout_s = 30, .company = NO_HOLDER },
};

/* In order of worth, so nothing is reserved: a slow step costs only those that matter less. */
static const struct step first[] = {
	{ PROBE("share-vmm"), .timeout_s = 25 },
	{ PROBE("share-ipc"), .timeout_s = 25 },
	{ PROBE("fatbin"), .timeout_s = 25 },
	{ "main-job", "tcopyctl run -- " SCRIPT("main_job.py"), .timeout_s = 90, .company = ALONE },
	{ PROBE("outlive-exporter"), .timeout_s = 40, .company = NO_HOLDER },
	{ "bench-tcopy", WITH_DAEMON "gpu-bench", .timeout_s = 70, .company = ALONE },
	{ "bench-torch", SCRIPT("gpu_torch.py"), .timeout_s = 60, .company = ALONE,
	  .needs_runtime = true },
	{ "bench-model", WITH_DAEMON "gpu-model", .timeout_s = 60, .company = ALONE },
};

static const struct step second[] = {
	{ PROBE("assumptions"), .timeout_s = 40 },
	{ PROBE("conversions"), .timeout_s = 60 },
	{ PROBE("register-memfd"), .timeout_s = 40 },
	{ "graph-capture",
	  BOTH_WAYS("graph_capture") " pytorch '" WITH_DAEMON SCRIPT("graph_capture.py") "'",
	  .timeout_s = 120 },
	{ "other-user", BOTH_WAYS("gpu_users"), .timeout_s = 90 },
	{ "doctor", WITH_DAEMON "tcopyctl doctor", .timeout_s = 60 },
	{ "package", WITH_DAEMON SCRIPT("package.py"), .timeout_s = 60 },
	{ FRAMEWORK("dlpack-torch", "frameworks.py torch") },
	{ FRAMEWORK("adopt-torch", "adopt.py") },
	{ FRAMEWORK("model-torch", "model.py") },
	{ FRAMEWORK("pretrained", "pretrained.py") },
	{ FRAMEWORK("channels-torch", "channels.py"), .company = ALONE },
	{ FRAMEWORK("broadcast", "broadcast.py") },
	{ "runtime-ipc", WITH_DAEMON "runtime-ipc.sh", .timeout_s = 60, .needs_runtime = true },
	{ FRAMEWORK("cupy-ipc", "cupy_ipc.py") },
	{ FRAMEWORK("dlpack-cupy", "frameworks.py cupy") },
	{ FRAMEWORK("dlpack-jax", "frameworks.py jax") },
	{ FRAMEWORK("frameworks", "frameworks.py torch cupy jax") },

	{ PROBE("stream-fence"), .timeout_s = 30, .company = ALONE },
	{ PROBE("copy-ceiling"), .timeout_s = 30, .company = ALONE },
	{ PROBE("busy-client"), .timeout_s = 30, .company = ALONE },
	{ PROBE("import-cost"), .timeout_s = 45, .company = ALONE },
	{ FRAMEWORK("bench-open", "gpu_open.py"), .company = ALONE },
	{ FRAMEWORK("bench-busy", "gpu_busy.py"), .company = ALONE },
	{ "bench-tiers", "tcopyctl run --memory-limit cpu=4GiB -- gpu-bench tiers", .timeout_s = 60,
	  .company = ALONE },

	{ "tiers-vmm", TIERS("vmm"), .timeout_s = 150, .reserved_s = 60, .company = ALONE },
	{ "service-vmm", CHECK "RIG=vmm CK_EXCLUDE_TAGS='restarts " OWN_STEPS "' service.test",
	  .timeout_s = 400, .reserved_s = 200, .company = ALONE },
};

static const struct step third[] = {
	{ "device", CHECK "device.test", .timeout_s = 150, .company = ALONE },
	{ "tiers-ipc", TIERS("ipc"), .timeout_s = 150, .company = ALONE },
	{ "service-ipc", CHECK "RIG=ipc CK_EXCLUDE_TAGS='" OWN_STEPS "' service.test",
	  .timeout_s = 300, .reserved_s = 200, .company = ALONE },
	{ "memcheck", "CK_RUN_SUITE=copy sanitize.sh memcheck", .timeout_s = 60,
	  .needs_runtime = true },
	{ "racecheck",
	  "CK_RUN_CASE=transposes_are_right_at_every_edge_of_a_tile sanitize.sh racecheck",
	  .timeout_s = 60, .needs_runtime = true },

	/* Deliberate faults come last, in case a GPU does not recover from one. */
	{ PROBE("killed-writer"), .timeout_s = 30, .reserved_s = 10, .company = ALONE },
	{ PROBE("lender-death"), .timeout_s = 30, .reserved_s = 10, .company = ALONE },
	{ PROBE("read-only"), .timeout_s = 30, .reserved_s = 10, .company = ALONE },
	{ PROBE("sticky-error"), .timeout_s = 30, .reserved_s = 10, .company = ALONE },
	{ "restarts", CHECK "RIG=vmm CK_RUN_SUITE=restarts service.test", .timeout_s = 90,
	  .reserved_s = 40, .company = ALONE },
};

_Static_assert(ARRAY_SIZE(first) <= MAX_STEPS && ARRAY_SIZE(second) <= MAX_STEPS &&
                       ARRAY_SIZE(third) <= MAX_STEPS,
               "a part's steps are chosen by the bits of one word");

const struct part info_part = { "info", 30, info, ARRAY_SIZE(info) };

/* Each time leaves the last step 10 s to die within 3 or 8 minutes. */
const struct part parts[N_PARTS] = {
	{ "first", 170, first, ARRAY_SIZE(first) },
	{ "second", 470, second, ARRAY_SIZE(second) },
	{ "third", 470, third, ARRAY_SIZE(third) },
};
