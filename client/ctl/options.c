#include "client/ctl/options.h"

#include <stdio.h>
#include <string.h>

const struct option_row option_rows[N_OPTIONS] = {
	[OPTION_SHAPE] = { "--shape", "SIZES", "as in 2,3 or 2x3; [] for rank 0" },
	[OPTION_SLICE] = { "--slice", "SLICES", "in place of --shape, as in Python: 1:,::2" },
	[OPTION_STRIDES] = { "--strides", "STEPS", "in elements; by default row-major" },
	[OPTION_OFFSET] = { "--offset", "N", "in the new elements, past REF's first" },
	[OPTION_DTYPE] = { "--dtype", "DTYPE",
	                   "under PyTorch's name, such as float32 or bfloat16" },
	[OPTION_CONJUGATE] = { "--conjugate", NULL, "its values are REF's, conjugated" },
	[OPTION_NEGATE] = { "--negate", NULL, "its values are REF's, negated" },
	[OPTION_DEVICE] = { "--device", "DEVICE", "cpu (the default), cuda, cuda:N or GPU-<uuid>" },
	[OPTION_MODE] = { "--mode", "MODE", "who may open it, as for a file; by default 0600" },
	[OPTION_SHARING] = { "--sharing", "WAY", "on a GPU: vmm, or ipc for a cudaIpcMemHandle_t" },
	[OPTION_PINNED] = { "--pinned", NULL, "host memory that the GPUs reach directly" },
	[OPTION_EVICT] = { "--evict", "POLICY", "when memory is short: never, spill or cache" },
	[OPTION_PERSISTENT] = { "--persistent", NULL, "keep it on disk too, to survive a reboot" },
	[OPTION_TO] = { "--to", "TIER", "disk (the default) or cpu" },
	[OPTION_LONG] = { "--long", NULL, "or -l: tiers, readers, last uses and policies" },
	[OPTION_RESHAPE] = { "--reshape", NULL, "copy in row-major order between any two shapes" },
	[OPTION_ALL] = { "--all", NULL, "every name" },
	[OPTION_IF_VERSION] = { "--if-version", "V",
	                        "fail unless NAME has this version; 0: is absent" },
	[OPTION_ONCE] = { "--once", NULL, "load only if NAME is absent; fail if it differs" },
	[OPTION_KEEP] = { "--keep", "GLOB", "keys that --dtype leaves alone; may be repeated" },
	[OPTION_VARIANT] = { "--variant", "V", "which of a folder's weights, such as fp16" },
	[OPTION_REMOVE] = { "--remove", "KEY", "a key to drop from NAME; may be repeated" },
	[OPTION_NEWER_THAN] = { "--newer-than", "V", "take only a later version than this" },
	[OPTION_TIMEOUT] = { "--timeout", "SECONDS", "how long to wait" },
	[OPTION_INTERVAL] = { "--interval", "SECONDS",
	                      "between two looks; by default 1, or for channels 0.5" },
	[OPTION_GONE] = { "--gone", NULL, "those whose makers have gone" },
	[OPTION_PID] = { "--pid", "PID", "those that this process made" },
	[OPTION_SUPERVISE] = { "--supervise", NULL,
	                       "keep the names if the daemon crashes (the default)" },
	[OPTION_NO_SUPERVISE] = { "--no-supervise", NULL, "run the daemon as one process" },
	[OPTION_STATE_DIR] = { "--state-dir", "DIR",
	                       "the folder for evicted and persistent names" },
	[OPTION_THREADS] = { "--threads", "N", "the daemon's threads for host copies" },
	[OPTION_GPU_SHARING] = { "--cuda-sharing", "WAY", "auto, vmm or ipc" },
	[OPTION_MEMORY_LIMIT] = { "--memory-limit", "DEVICE=SIZE",
	                          "as in cpu=8GiB, cuda:0=75% or disk=1TiB" },
	[OPTION_USER_LIMIT] = { "--user-limit", "DEVICE=SIZE", "the same for each user" },
	[OPTION_LOG_LEVEL] = { "--log-level", "LEVEL", "the daemon's; by default warning" },
	[OPTION_SOCKET] = { "--socket", "PATH", "the daemon's socket; by default $TCOPY_SOCKET" },
	[OPTION_JSON] = { "--json", NULL, "print the result as JSON" },
	[OPTION_HELP] = { "--help", NULL, "print help" },
	[OPTION_VERSION] = { "--version", NULL, "print the version" },
};

void options_print(option_set set)
{
	for (int id = 0; id < N_OPTIONS; id++)
		if (set & OPTION_BIT(id))
			printf("  %s %-*s %s\n", option_rows[id].flag,
			       26 - (int)strlen(option_rows[id].flag),
			       option_rows[id].value ? option_rows[id].value : "",
			       option_rows[id].help);
}
