/* CUDA's row. A build without the Toolkit has it too, so that its names mean the same there. */
#include "src/device/cuda/private.h"
#include "src/device/cuda/probe.h"
#include "src/device/cuda/stream.h"

const struct backend cuda_backend = {
	.name = "cuda",
	.sharings = 1U << SHARING_VMM | 1U << SHARING_IPC,
	.driver = "the NVIDIA driver",
	.visible_variable = "CUDA_VISIBLE_DEVICES",
	.advice.no_access = "See that nvidia-smi works there and CUDA_VISIBLE_DEVICES hides "
			    "nothing; a container needs --gpus all, and WSL needs /usr/lib/wsl/lib "
			    "on the library path",
	.advice.no_sharing = "A GPU in exclusive-process mode admits one process: set nvidia-smi "
			     "-c DEFAULT. Containers need the same GPU and driver, and for ipc "
			     "also --ipc=host --pid=host. WSL and virtual GPUs may lack a way to "
			     "share: update the driver",
	.advice.full = "Run nvidia-smi to see who else fills the GPU",
	.advice.stuck = "The NVIDIA driver is the likely cause: see nvidia-smi, and dmesg for Xid "
			"errors. Reload or update it, or reboot",
	.probe = cuda_probe,
	.is_absent = cuda_is_absent,
	.is_forked = cuda_is_forked,
	.locate = cuda_locate,
	.check_private = cuda_check_private,
	.lend = cuda_lend,
	.marker_new = cuda_marker_new,
	.marker_wait = cuda_marker_wait,
	.marker_free = cuda_marker_free,
	.marker_is_on = cuda_marker_is_on,
	.marker_renew = cuda_marker_renew,
	.copy_in_stream = cuda_copy_in_stream,
};
