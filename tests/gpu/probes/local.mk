EXTRA_DIST += tests/gpu/probes/runtime-ipc.sh

if WITH_CUDA
check_PROGRAMS += bin/gpu-probe
bin_gpu_probe_SOURCES = \
	tests/gpu/probes/assumptions.c \
	tests/gpu/probes/buffer.c tests/gpu/probes/buffer.h \
	tests/gpu/probes/busy_client.c \
	tests/gpu/probes/context.c tests/gpu/probes/context.h \
	tests/gpu/probes/copy.c tests/gpu/probes/copy.h \
	tests/gpu/probes/figure.c tests/gpu/probes/figure.h \
	tests/gpu/probes/import_cost.c \
	tests/gpu/probes/info.c \
	tests/gpu/probes/kernels.c \
	tests/gpu/probes/killed_writer.c \
	tests/gpu/probes/lender_death.c \
	tests/gpu/probes/main.c \
	tests/gpu/probes/outlive_exporter.c \
	tests/gpu/probes/pattern.c tests/gpu/probes/pattern.h \
	tests/gpu/probes/peer.c tests/gpu/probes/peer.h \
	tests/gpu/probes/probes.h \
	tests/gpu/probes/register_memfd.c \
	tests/gpu/probes/sharing.c \
	tests/gpu/probes/sticky_error.c \
	tests/gpu/probes/stream_fence.c
bin_gpu_probe_LDADD = src/libcore.la

# The runtime is linked in, so that the program needs only a driver. Toolkits differ in its folder.
check_PROGRAMS += bin/runtime-ipc
bin_runtime_ipc_SOURCES = tests/gpu/probes/runtime_ipc.c
bin_runtime_ipc_LDFLAGS = -L$(CUDA_ROOT)/lib64 -L$(CUDA_ROOT)/lib
bin_runtime_ipc_LDADD = -lcudart_static -ldl -lrt
CUDA_ROOT = "$$(dirname "$$(readlink -f $(NVCC))")"/..
endif
